package seccomp

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// ChownCalls is every call that changes a file's owner.
var ChownCalls = []uint32{unix.SYS_FCHOWN, unix.SYS_FCHOWNAT}
