//go:build linux

// Package seccomp builds system call filters, and holds the rules that every
// sandbox on the host's kernel shares. Start from Base.
package seccomp

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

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

// newestCall is the last call that the filters were checked against. Later
// ones are absent too, which covers the x32 numbers.
const newestCall = unix.SYS_REMOVEXATTRAT

// Namespaces is every kind that clone and unshare can make, but for a user namespace.
const Namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// Base refuses what no sandbox may do, and making the given namespaces. It leaves the call's number loaded.
func Base(refusedNamespaces uint32) Filter {
	f := Filter{load(archOffset), Jump(unix.BPF_JEQ, auditArch, 1, 0), Fail(unix.ENOSYS), LoadCall}
	f = append(f, Jump(unix.BPF_JGT, newestCall, 0, 1), Fail(unix.ENOSYS))
	f.Answer(refusedCalls, Fail(unix.EPERM))
	f.Answer(absentCalls, Fail(unix.ENOSYS))
	f.Answer([]uint32{unix.SYS_CLONE, unix.SYS_UNSHARE}, LoadArg(0), Jump(unix.BPF_JSET, refusedNamespaces, 0, 1), Fail(unix.EPERM), Allow)
	return f
}

// Filter is a seccomp program.
type Filter []unix.SockFilter

// Offsets in struct seccomp_data.
const callOffset, archOffset, argsOffset = 0, 4, 16

// Steps that take no operand.
var (
	LoadCall = unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: callOffset}
	Allow    = unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	// Notify leaves the call to whoever holds the filter's listener.
	Notify = unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}
)

// Fail skips the call. With errno 0 it seems to have succeeded.
func Fail(errno unix.Errno) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// LoadArg loads the low half of an argument, on a little-endian machine.
func LoadArg(n uint32) unix.SockFilter { return load(argsOffset + 8*n) }

// LoadArgHigh loads the other half.
func LoadArgHigh(n uint32) unix.SockFilter { return load(argsOffset + 8*n + 4) }

// Mask keeps some bits of the loaded value.
func Mask(bits uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: bits}
}

// Jump compares the loaded value with value, and skips that many steps.
func Jump(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: ifTrue, Jf: ifFalse}
}

// When runs body, which must return, if the loaded value is value.
func (f *Filter) When(value uint32, body ...unix.SockFilter) {
	*f = append(append(*f, Jump(unix.BPF_JEQ, value, 0, uint8(len(body)))), body...)
}

// Answer is When for each of values.
func (f *Filter) Answer(values []uint32, body ...unix.SockFilter) {
	for _, value := range values {
		f.When(value, body...)
	}
}

// Install filters the calling thread, and returns the listener if flags ask for one.
func (f Filter) Install(flags uintptr) (listener int, _ error) {
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("install the seccomp filter: %w", errno)
	}
	if result != 0 && flags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER == 0 {
		return 0, fmt.Errorf("install the seccomp filter: thread %d has another", result)
	}
	return int(result), nil
}
