package proc

import "golang.org/x/sys/unix"

// limitProcesses must not run on the spawning thread, which may not set another's limits.
func (t *Table) limitProcesses(p *Process) {
	if limit := uint64(t.options.MaxProcesses); limit > 0 {
		_ = unix.Prlimit(p.PID, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, nil) // fails where the host's is lower
	}
}

// Limits returns the current limits of p, or zeros once it has gone.
func (p *Process) Limits() (limits Limits) {
	for i, resource := range [len(limits)]int{
		unix.RLIMIT_AS, unix.RLIMIT_CPU, unix.RLIMIT_DATA, unix.RLIMIT_FSIZE,
		unix.RLIMIT_NOFILE, unix.RLIMIT_NPROC, unix.RLIMIT_STACK, unix.RLIMIT_SIGPENDING,
	} {
		var limit unix.Rlimit
		_ = unix.Prlimit(p.PID, resource, nil, &limit)
		limits[i] = limit.Cur
	}
	return limits
}
