package proc

import (
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// freezer counts those who want the processes frozen.
type freezer struct {
	mu      sync.Mutex
	holders int
	stopped map[int]bool // by the freeze, as opposed to by the sandbox itself
}

// Freeze stops every descendant of this process until thaw is called, once.
// Freezes may overlap. Meanwhile Start and Signal wait, and nothing is reaped.
func (t *Table) Freeze() (thaw func()) {
	f := &t.freezer
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.holders++; f.holders == 1 {
		t.mu.Lock()
		f.stopped = stopDescendants()
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.holders--; f.holders > 0 {
			return
		}
		// Children first, so that no parent finds one stopped. The list is new, since an id may have passed on.
		for _, p := range slices.Backward(descendants(func(Info) bool { return true })) {
			if f.stopped[p.PID] {
				_ = syscall.Kill(p.PID, syscall.SIGCONT) // it may have been killed since
			}
		}
		t.mu.Unlock()
	}
}

// stopDescendants stops a child only once its parent has stopped: a shell with
// job control would otherwise notice, and put the child in the background.
func stopDescendants() map[int]bool {
	// A process in the kernel, as in vfork, stops only on its way out, and runs none of its code before that.
	const patience = 200 * time.Millisecond
	signalled := map[int]time.Time{}
	settled := func(p Info) bool {
		since, ok := signalled[p.PID]
		return p.Stopped || p.Zombie || ok && time.Since(since) > patience
	}
	for moving := true; moving; {
		moving = false
		for _, p := range descendants(settled) {
			if settled(p) {
				continue
			}
			moving = true
			if _, ok := signalled[p.PID]; !ok {
				signalled[p.PID] = time.Now()
				_ = syscall.Kill(p.PID, syscall.SIGSTOP) // it may have ended
			}
		}
		if moving {
			time.Sleep(100 * time.Microsecond)
		}
	}
	stopped := make(map[int]bool, len(signalled))
	for pid := range signalled {
		stopped[pid] = true
	}
	return stopped
}

// descendants lists parents before their children, and the children only of those that enter accepts.
func descendants(enter func(Info) bool) []Info {
	children := map[int][]Info{}
	for _, p := range List() {
		children[p.Parent] = append(children[p.Parent], p)
	}
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		if enter(found[i]) {
			found = append(found, children[found[i].PID]...)
		}
	}
	return found
}
