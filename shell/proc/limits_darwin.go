package proc

import (
	"os"
	"syscall"
)

// Tag returns a tag that p's whole group bears, unless p is this process or has gone.
func (p Info) Tag() (Tag, bool) {
	group, err := syscall.Getpgid(p.PID)
	return Tag(group) << momentBits, err == nil && p.PID != os.Getpid()
}

// limitProcesses does nothing: macOS cannot set the limits of another process.
func (*Table) limitProcesses(*Process) {}
