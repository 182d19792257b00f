//go:build linux

package broker

import (
	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/seccomp"
)

// hostWideCalls reach what all of a user's processes share.
var hostWideCalls = []uint32{
	unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
	unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
}

// attributeCalls answer as a file system with no extended attributes does.
var attributeCalls = []uint32{
	unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
	unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
	unix.SYS_GETXATTR, unix.SYS_LGETXATTR, unix.SYS_GETXATTRAT,
}

var brokeredCalls = []uint32{
	unix.SYS_CONNECT, unix.SYS_LISTEN, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_UTIMENSAT,
	unix.SYS_INOTIFY_ADD_WATCH, unix.SYS_KILL,
	unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR,
}

// threadSignalCalls have a process or a thread as their first argument.
var threadSignalCalls = []uint32{unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO}

var (
	allow, notify = seccomp.Allow, seccomp.Notify
	refuse        = seccomp.Fail(unix.EPERM)
	pretend       = seccomp.Fail(0)
)

// ifArg is then if an argument is value, and else goes on.
func ifArg(n, value uint32, then unix.SockFilter) seccomp.Filter {
	return seccomp.Filter{seccomp.LoadArg(n), seccomp.Jump(unix.BPF_JEQ, value, 0, 1), then}
}

// ifBits is then if an argument has any of bits, and else otherwise.
func ifBits(n, bits uint32, then, otherwise unix.SockFilter) seccomp.Filter {
	return seccomp.Filter{seccomp.LoadArg(n), seccomp.Jump(unix.BPF_JSET, bits, 0, 1), then, otherwise}
}

func (b *Broker) filter() seccomp.Filter {
	f := seccomp.Base(seccomp.Namespaces | unix.CLONE_NEWUSER)
	f.Answer(hostWideCalls, refuse)
	f.Answer(attributeCalls, seccomp.Fail(unix.EOPNOTSUPP))
	f.Answer(seccomp.ChownCalls, pretend) // there is nobody to give a file to, and installers stop if that fails
	f.Answer(brokeredCalls, notify)
	addFileRules(&f)
	addLegacyRules(&f)
	addSocketRules(&f)
	addProcessRules(&f)
	if !b.ScopedSignals {
		f.Answer(threadSignalCalls, notify)
		f.When(unix.SYS_PIDFD_SEND_SIGNAL, seccomp.Fail(unix.ENOSYS))
		owners := append(ifArg(1, unix.F_SETOWN, refuse), ifArg(1, unix.F_SETOWN_EX, refuse)...) // whom SIGIO goes to
		f.When(unix.SYS_FCNTL, append(owners, allow)...)
	}
	return append(f, allow)
}

// unbrokeredOpens are flags that programs do not use on /proc/self or /dev/shm.
// Those opens, and those of tools that walk a tree by descriptors, are spared the detour.
const unbrokeredOpens = unix.O_WRONLY | unix.O_DIRECTORY | unix.O_PATH | unix.O_NONBLOCK

const atCWD = uint32(unix.AT_FDCWD & (1<<32 - 1))

func addFileRules(f *seccomp.Filter) {
	fromCWD := seccomp.Filter{seccomp.LoadArg(0), seccomp.Jump(unix.BPF_JEQ, atCWD, 1, 0), allow}
	f.When(unix.SYS_OPENAT, append(fromCWD, ifBits(2, unbrokeredOpens, allow, notify)...)...)
	f.Answer([]uint32{unix.SYS_LINKAT, unix.SYS_UNLINKAT}, append(fromCWD, notify)...)

	// A file system's own requests can change a file that was opened only for reading.
	const kind, terminalKind, socketKind, setOwner = 0xff00, 'T' << 8, 0x89 << 8, 0x8901 // FIOSETOWN
	requests := ifArg(1, unix.TIOCGPTPEER, notify)
	requests.Answer([]uint32{setOwner, unix.SIOCSPGRP}, refuse)
	requests.Answer([]uint32{unix.FICLONE, unix.FICLONERANGE, unix.FS_IOC_GETFLAGS}, allow)
	requests = append(requests, seccomp.Mask(kind))
	requests.Answer([]uint32{terminalKind, socketKind}, allow)
	f.When(unix.SYS_IOCTL, append(requests, seccomp.Fail(unix.ENOTTY))...)
}

// addSocketRules leaves only sockets that reach nothing without connect or listen.
func addSocketRules(f *seccomp.Filter) {
	const kindBits = 0xf
	denied := seccomp.Fail(unix.EACCES)
	local := seccomp.Filter{seccomp.LoadArg(1), seccomp.Mask(kindBits)}
	local.Answer([]uint32{unix.SOCK_STREAM, unix.SOCK_SEQPACKET}, allow)
	tcp := seccomp.Filter{seccomp.LoadArg(1), seccomp.Mask(kindBits), seccomp.Jump(unix.BPF_JEQ, unix.SOCK_STREAM, 1, 0), denied, seccomp.LoadArg(2)}
	tcp.Answer([]uint32{0, unix.IPPROTO_TCP}, allow)
	families := seccomp.Filter{seccomp.LoadArg(0)}
	families.When(unix.AF_UNIX, append(local, denied)...)
	families.Answer([]uint32{unix.AF_INET, unix.AF_INET6}, append(tcp, seccomp.Fail(unix.EPROTONOSUPPORT))...)
	families.When(unix.AF_NETLINK, append(ifArg(2, unix.NETLINK_ROUTE, allow), denied)...) // servers list the interfaces as they start
	f.Answer([]uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR}, append(families, seccomp.Fail(unix.EAFNOSUPPORT))...)

	// With SO_REUSEPORT a server could join one of the host's, and take its connections.
	options := seccomp.Filter{seccomp.LoadArg(1), seccomp.Jump(unix.BPF_JEQ, unix.SOL_SOCKET, 1, 0), allow}
	f.When(unix.SYS_SETSOCKOPT, append(append(options, ifArg(2, unix.SO_REUSEPORT, pretend)...), allow)...)

	unsupported := seccomp.Fail(unix.EOPNOTSUPP) // as where Fast Open, which connects, is turned off
	f.When(unix.SYS_SENDMSG, ifBits(2, unix.MSG_FASTOPEN, unsupported, allow)...)
	f.Answer([]uint32{unix.SYS_SENDTO, unix.SYS_SENDMMSG}, ifBits(3, unix.MSG_FASTOPEN, unsupported, allow)...)
}

func addProcessRules(f *seccomp.Filter) {
	// RLIMIT_RSS is the sandbox's mark, which no process may shed or forge.
	limits := seccomp.Filter{seccomp.LoadArg(2), seccomp.Jump(unix.BPF_JEQ, 0, 0, 3), seccomp.LoadArgHigh(2), seccomp.Jump(unix.BPF_JEQ, 0, 0, 1), allow}
	limits = append(append(limits, ifArg(1, unix.RLIMIT_RSS, refuse)...), ifArg(0, 0, allow)...)
	f.When(unix.SYS_PRLIMIT64, append(limits, notify)...)
	f.When(unix.SYS_SETRLIMIT, append(ifArg(0, unix.RLIMIT_RSS, refuse), allow)...)

	const oneProcess = 1 // IOPRIO_WHO_PROCESS
	f.When(unix.SYS_SETPRIORITY, append(ifArg(0, unix.PRIO_PROCESS, notify), refuse)...)
	f.When(unix.SYS_IOPRIO_SET, append(ifArg(0, oneProcess, notify), refuse)...)
	// A later listener would be asked in the broker's place.
	f.When(unix.SYS_SECCOMP, ifBits(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, refuse, allow)...)
	// The broker could not read the calls of a process that is not dumpable.
	f.When(unix.SYS_PRCTL, append(ifArg(0, unix.PR_SET_DUMPABLE, pretend), allow)...)
}
