package guestagent

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

func (a *agent) stats(context.Context, wire.None) (res wire.StatsResult, _ error) {
	for _, p := range proc.List() {
		res.CPUSeconds += p.CPU.Seconds()
		res.MemoryUsed += p.Resident
		if p.PID != os.Getpid() {
			res.Processes++
		}
	}
	meminfo, _ := os.ReadFile("/proc/meminfo") // macOS has none
	res.MemoryTotal = boot.Counter(meminfo, "MemTotal:") << 10
	res.MemoryFree = boot.Counter(meminfo, "MemAvailable:") << 10
	if a.machine.OwnKernel() {
		res.MemoryUsed = res.MemoryTotal - res.MemoryFree
	}
	for _, path := range []string{folders.kept, folders.workspace} {
		var volume unix.Statfs_t
		if err := unix.Statfs(path, &volume); err != nil {
			return res, err
		}
		block := int64(volume.Bsize) //nolint:unconvert // narrower on macOS
		if free := int64(volume.Bavail) * block; res.DiskTotal == 0 || free < res.DiskFree {
			res.DiskFree, res.DiskTotal = free, int64(volume.Blocks)*block
		}
	}
	a.watchdog.Bound(&res)
	return res, nil
}
