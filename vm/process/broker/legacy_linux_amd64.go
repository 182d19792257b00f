package broker

import (
	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/seccomp"
)

// addLegacyRules covers the calls that newer architectures have only in their "at" forms.
func addLegacyRules(f *seccomp.Filter) {
	f.When(unix.SYS_OPEN, ifBits(1, unbrokeredOpens, allow, notify)...)
	f.Answer([]uint32{unix.SYS_CHMOD, unix.SYS_LINK, unix.SYS_UNLINK}, notify)
	f.Answer([]uint32{unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}, seccomp.Fail(unix.ENOSYS))
}

// modernize turns such a call into its "at" form.
func (c *call) modernize() {
	const cwd = uint64(atCWD)
	switch a := c.args; c.number {
	case unix.SYS_OPEN:
		c.number, c.args = unix.SYS_OPENAT, [6]uint64{cwd, a[0], a[1], a[2]}
	case unix.SYS_CHMOD:
		c.number, c.args = unix.SYS_FCHMODAT, [6]uint64{cwd, a[0], a[1]}
	case unix.SYS_LINK:
		c.number, c.args = unix.SYS_LINKAT, [6]uint64{cwd, a[0], cwd, a[1]}
	case unix.SYS_UNLINK:
		c.number, c.args = unix.SYS_UNLINKAT, [6]uint64{cwd, a[0]}
	}
}
