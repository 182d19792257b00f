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
