//go:build linux

package boot

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// commandCapabilities is enough to install packages and change user.
var commandCapabilities = []int{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL,
	unix.CAP_SETGID, unix.CAP_SETUID, unix.CAP_SETPCAP, unix.CAP_SETFCAP,
	unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_SYS_CHROOT, unix.CAP_AUDIT_WRITE,
}

// refusedCalls reach parts of the kernel that a sandbox has no use for.
var refusedCalls = []uint32{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
	unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_SYSLOG, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
}

// absentCalls answer as an older kernel would, so that programs fall back:
// clone3 hides its flags from a filter, and io_uring its sockets.
var absentCalls = []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}

// newestCall is the last call that these lists were checked against. Later
// ones are absent too, which covers the x32 numbers.
const newestCall = unix.SYS_REMOVEXATTRAT

// A user namespace alone owns nothing, and is how another user runs where only one id is mapped.
const refusedNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// confineAgent filters the system calls of every thread, and so of every command.
func confineAgent(singleID bool) error {
	f := filter{load(archOffset), jump(unix.BPF_JEQ, auditArch, 1, 0), fail(unix.ENOSYS), load(callOffset)}
	f = append(f, jump(unix.BPF_JGT, newestCall, 0, 1), fail(unix.ENOSYS))
	f.answer(refusedCalls, unix.EPERM)
	f.answer(absentCalls, unix.ENOSYS)
	if singleID { // there is nobody to give a file to, and installers stop if that fails
		f.answer(append(slices.Clone(chownCalls), unix.SYS_SETGROUPS), 0)
	}
	for _, call := range []uint32{unix.SYS_CLONE, unix.SYS_UNSHARE} {
		f.when(call, load(argOffset(0)), jump(unix.BPF_JSET, refusedNamespaces, 0, 1), fail(unix.EPERM), allow)
	}
	families := filter{load(argOffset(0))} // vsock above all, which ignores network namespaces
	for _, family := range []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		families.when(family, allow)
	}
	families = append(families, fail(unix.EAFNOSUPPORT))
	f.when(unix.SYS_SOCKET, families...)
	f.when(unix.SYS_SOCKETPAIR, families...)
	return append(f, allow).install(unix.SECCOMP_FILTER_FLAG_TSYNC)
}

// confineCommands takes from the calling thread what the agent keeps for itself.
func confineCommands() error {
	for capability := range 64 {
		if !slices.Contains(commandCapabilities, capability) {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0); err != nil && capability <= unix.CAP_SYS_ADMIN {
				return fmt.Errorf("drop capability %d: %w", capability, err)
			}
		}
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0 // which clears the ambient set too
	if err := unix.Capset(&header, &sets[0]); err != nil {
		return err
	}
	// Root may set the limits of root's processes, and a CPU limit would kill the agent.
	f := filter{load(callOffset)}
	f.when(unix.SYS_PRLIMIT64,
		load(argOffset(0)), jump(unix.BPF_JEQ, 0, 5, 0),
		load(argOffset(2)), jump(unix.BPF_JEQ, 0, 0, 2),
		load(argOffset(2)+4), jump(unix.BPF_JEQ, 0, 1, 0),
		fail(unix.EPERM), allow)
	return append(f, allow).install(0)
}

// KeepCPUs holds the calling thread, and all that it starts, to the CPUs that
// it has. A change of affinity is a hint, so it succeeds and does nothing.
func KeepCPUs() error {
	f := filter{load(callOffset)}
	f.answer([]uint32{unix.SYS_SCHED_SETAFFINITY}, 0)
	err := append(f, allow).install(0)
	if errors.Is(err, unix.EACCES) && unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == nil { // outside a container
		err = append(f, allow).install(0)
	}
	return err
}

// filter is a seccomp program.
type filter []unix.SockFilter

// Offsets in struct seccomp_data.
const callOffset, archOffset = 0, 4

func argOffset(n uint32) uint32 { return 16 + 8*n } // the low half, on a little-endian machine

var allow = unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}

func fail(errno unix.Errno) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: ifTrue, Jf: ifFalse}
}

// when runs body, which must return, if the loaded value is value.
func (f *filter) when(value uint32, body ...unix.SockFilter) {
	*f = append(append(*f, jump(unix.BPF_JEQ, value, 0, uint8(len(body)))), body...)
}

func (f *filter) answer(calls []uint32, errno unix.Errno) {
	for _, call := range calls {
		f.when(call, fail(errno))
	}
}

func (f filter) install(flags uintptr) error {
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	unsynced, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 || unsynced != 0 {
		return fmt.Errorf("install the seccomp filter (thread %d): %w", unsynced, errno)
	}
	return nil
}
