package limit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// group is the cgroups of one machine: one in v2, and one for each hierarchy in v1.
type group struct {
	name    string
	parents []home

	mu      sync.Mutex
	removed bool
	janitor *janitor
}

// namePattern takes the id of the process that made a group, and a random part.
const namePattern = "sandbox-mcp-%d-%s"

// newGroup makes what cgroups it can for spec, or returns nil.
func newGroup(spec vm.Spec) *group {
	g := &group{name: fmt.Sprintf(namePattern, os.Getpid(), rand.Text()[:6])}
	for _, h := range homes() {
		if os.Mkdir(g.dir(h), 0o755) != nil {
			continue
		}
		h.controllers = slices.DeleteFunc(slices.Clone(h.controllers), func(c controller) bool {
			return bound(g.dir(h), h.unified, c, spec) != nil
		})
		g.parents = append(g.parents, h)
	}
	if len(g.parents) == 0 {
		return nil
	}
	return g
}

func (g *group) dir(parent home) string { return filepath.Join(parent.dir, g.name) }

// bound sets one controller's limit on the cgroup dir.
func bound(dir string, unified bool, c controller, spec vm.Spec) error {
	const period = 100_000 // microseconds; the kernel's default
	bytes, quota := strconv.FormatInt(spec.Memory, 10), strconv.Itoa(spec.CPUs*period)
	switch {
	case c == pids && spec.MaxProcesses == 0:
		return errors.ErrUnsupported
	case c == pids:
		return write(dir, "pids.max", strconv.Itoa(spec.MaxProcesses+Headroom))
	case c == cpu && unified:
		return write(dir, "cpu.max", quota)
	case c == cpu:
		return write(dir, "cpu.cfs_quota_us", quota)
	case unified:
		_ = write(dir, "memory.swap.max", "0") // a kernel may not count swap
		return write(dir, "memory.max", bytes)
	default:
		err := write(dir, "memory.limit_in_bytes", bytes)
		_ = write(dir, "memory.memsw.limit_in_bytes", bytes) // likewise
		return err
	}
}

// start starts cmd in the group from its first instruction. Moving a running
// process instead would leave a gap, and wait for a grace period of the kernel's.
func (g *group) start(cmd *exec.Cmd, lock *os.File, volumes wire.Volumes) (process *vm.Process, err error) {
	var sys syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		sys = *cmd.SysProcAttr
	}
	cmd.SysProcAttr = &sys
	limits := &volumes.Limits
	for _, h := range g.parents {
		if h.unified {
			dir, err := os.Open(g.dir(h))
			if err != nil {
				return nil, err
			}
			defer dir.Close()
			sys.UseCgroupFD, sys.CgroupFD = true, int(dir.Fd())
		}
		if slices.Contains(h.controllers, memory) {
			counter, err := os.Open(filepath.Join(g.dir(h), h.oomCounter()))
			if err != nil {
				return nil, err
			}
			defer counter.Close()
			limits.OOMCounter = inherit(cmd, counter)
		}
		if slices.Contains(h.controllers, cpu) {
			limits.KeepCPUs = false
		}
		if slices.Contains(h.controllers, pids) { // in a user namespace, an rlimit stops commands first
			limits.SharedProcesses = sys.Cloneflags&unix.CLONE_NEWUSER == 0
		}
	}
	err = g.onThreadInside(func() error {
		process, err = vm.StartProcess(cmd, lock, volumes)
		return err
	})
	if err == nil {
		go g.hireJanitor()
	}
	return process, err
}

func (h home) oomCounter() string {
	if h.unified {
		return "memory.events"
	}
	return "memory.oom_control"
}

// onThreadInside runs work on a thread that is in the group's v1 cgroups meanwhile.
func (g *group) onThreadInside(work func() error) error {
	const thisThread = "0"
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for _, h := range g.parents {
		if h.unified {
			continue
		}
		// Joining the cgroup that the thread is in shows that it will be let back.
		if err := write(h.dir, "tasks", thisThread); err != nil {
			return err
		}
		if err := write(g.dir(h), "tasks", thisThread); err != nil {
			return err
		}
		defer func() { _ = write(h.dir, "tasks", thisThread) }()
	}
	return work()
}
