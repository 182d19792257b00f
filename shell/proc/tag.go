package proc

import (
	"os"
	"syscall"
	"time"
)

// Tag ties processes to the call that started them. Zero is no tag.
type Tag uint64

// Signal signals the tag's bearers but the process spare, and counts them. Signal 0 only counts.
func (tag Tag) Signal(sig syscall.Signal, spare int) (count int) {
	for _, pid := range tag.bearers() {
		if pid != spare && syscall.Kill(pid, sig) == nil {
			count++
		}
	}
	return count
}

// Kill kills the tag's bearers until none is left. It gives up on those that
// the kernel will not let die.
func (tag Tag) Kill() {
	for start := time.Now(); tag.Signal(syscall.SIGKILL, 0) > 0 && time.Since(start) < 10*time.Second; {
		time.Sleep(time.Millisecond)
	}
}

// Limits is the soft limits through which a command can cripple its shell.
type Limits [8]uint64

// Info is one line of the process list.
type Info struct {
	PID, Parent int
	Zombie      bool
	Stopped     bool          // by a signal or a tracer
	CPU         time.Duration // its own and its reaped children's
	Resident    int64         // bytes
	Threads     int64
}

func signalListed(sig syscall.Signal) {
	for _, p := range List() {
		if p.PID != os.Getpid() {
			_ = syscall.Kill(p.PID, sig) // it may have ended
		}
	}
}
