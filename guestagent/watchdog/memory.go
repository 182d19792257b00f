package watchdog

import (
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/shell/proc"
)

// memoryGuard notices the kernel's kills for memory, or does the killing where no cgroup does.
type memoryGuard struct {
	limit   int64
	report  reporter
	counter *os.File // a table with the line oom_kill, if the kernel does the killing

	mu    sync.Mutex
	kills int64
}

func newMemoryGuard(config Config, report reporter) *memoryGuard {
	g := &memoryGuard{limit: config.Memory, report: report}
	if config.OwnKernel {
		g.counter, _ = os.Open("/proc/vmstat") // only a note depends on it
	} else if config.OOMCounter != 0 {
		syscall.CloseOnExec(config.OOMCounter)
		g.counter = os.NewFile(uintptr(config.OOMCounter), "memory events")
		if len(g.events()) == 0 {
			g.counter = nil
		}
	}
	return g
}

func (g *memoryGuard) events() []byte {
	table, _ := io.ReadAll(io.NewSectionReader(g.counter, 0, 64<<10)) // what cannot be read counts nothing
	return table
}

func (g *memoryGuard) reportKill() {
	limit := ""
	if g.limit > 0 {
		limit = " (memory = " + size(g.limit) + ")"
	}
	g.report("The sandbox ran out of memory%s and a process was killed. Call `create` with a larger `memory`; files are kept.", limit)
}

// settle reports the kernel's kills since the last time.
func (g *memoryGuard) settle() {
	if g.counter == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if kills := boot.Counter(g.events(), "oom_kill"); kills > g.kills {
		g.kills = kills
		g.reportKill()
	}
}

// enforce kills the largest processes until the rest are within the limit.
func (g *memoryGuard) enforce() time.Duration {
	list, resident := proc.List(), map[int]int64{}
	used := sharedFiles()
	for _, p := range list {
		if used += p.Resident; p.PID != os.Getpid() {
			resident[p.PID] = p.Resident
		}
	}
	if used > g.limit { // so far, what is shared has counted many times
		used = committed(list)
	}
	pause := timeToFill(g.limit - used)
	for used > g.limit {
		pid, amount := greatest(resident)
		if amount == 0 {
			break
		}
		g.reportKill()
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
		delete(resident, pid)
		used -= amount
	}
	return pause
}

// committed is the memory of the processes that the kernel cannot drop, with shared pages counted once.
func committed(list []proc.Info) int64 {
	var private, shared int64
	for _, p := range list {
		table, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.PID))
		if err != nil {
			private += p.Resident
			continue
		}
		private += (boot.Counter(table, "Pss_Anon:") + boot.Counter(table, "SwapPss:")) << 10
		shared += boot.Counter(table, "Pss_Shmem:") << 10
	}
	return private + max(shared, sharedFiles())
}

// sharedFiles is the size of the files in the sandbox's /dev/shm, if it has its own.
func sharedFiles() int64 {
	var shm unix.Statfs_t
	if !isInit() || unix.Statfs("/dev/shm", &shm) != nil {
		return 0
	}
	return int64(shm.Blocks-shm.Bfree) * int64(shm.Bsize) //nolint:unconvert // the type differs on macOS
}

// isInit reports whether the sandbox has a process table and mounts of its own.
func isInit() bool { return os.Getpid() == 1 }
