//go:build linux

package qemu

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/vm"
)

// probePatience is several times what a boot on KVM takes.
const probePatience = 5 * time.Second

// kvmWorks boots a guest to find out, since /dev/kvm opens on some hosts where
// none will. The answer stands until the host restarts or QEMU changes.
func (d *Driver) kvmWorks(ctx context.Context, program string) (bool, error) {
	info, err := os.Stat(program)
	if err != nil {
		return false, err
	}
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(bootID, program, info.ModTime().UnixNano(), d.Software.KernelPackage)))
	file := filepath.Join(d.Software.CacheDir, "kvm-probe")
	lock, err := hostfs.Lock(ctx, file+".lock")
	if err != nil {
		return false, err
	}
	defer lock.Close()
	answer := func(works bool) string { return fmt.Sprintln(key, works) }
	if known, _ := os.ReadFile(file); string(known) == answer(true) || string(known) == answer(false) {
		return string(known) == answer(true), nil
	}

	progress.Step(ctx, "Checking that a VM boots on KVM")
	machine, err := d.start(ctx, vm.Spec{CPUs: 1, Memory: 256 << 20}, d.model(true))
	if err != nil {
		return false, err
	}
	defer machine.Stop()
	probing, cancel := context.WithTimeout(ctx, cmp.Or(d.probePatience, probePatience))
	defer cancel()
	link, err := vm.Link(probing, machine)
	if ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	if err == nil {
		link.Close()
	}
	return err == nil, hostfs.WriteFile(file, []byte(answer(err == nil)))
}
