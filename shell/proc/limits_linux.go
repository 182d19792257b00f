package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// Tag returns the tag that p bears, unless p is this process or has gone.
func (p Info) Tag() (Tag, bool) {
	var limit unix.Rlimit
	err := unix.Prlimit(p.PID, unix.RLIMIT_LOCKS, nil, &limit)
	return Tag(limit.Cur), err == nil && p.PID != os.Getpid()
}

// limitProcesses must not run on the spawning thread, which may not set another's limits.
func (t *Table) limitProcesses(p *Process) {
	if limit := uint64(t.options.MaxProcesses); limit > 0 {
		_ = unix.Prlimit(p.PID, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, nil) // fails where the host's is lower
	}
}
