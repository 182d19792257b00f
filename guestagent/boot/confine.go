//go:build linux

package boot

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/seccomp"
)

// commandCapabilities is enough to install packages and change user.
var commandCapabilities = []int{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL,
	unix.CAP_SETGID, unix.CAP_SETUID, unix.CAP_SETPCAP, unix.CAP_SETFCAP,
	unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_SYS_CHROOT, unix.CAP_AUDIT_WRITE,
}

// confineAgent filters the system calls of every thread, and so of every command.
func confineAgent(singleID bool) error {
	// A user namespace alone owns nothing, and is how another user runs where only one id is mapped.
	f := seccomp.Base(seccomp.Namespaces)
	if singleID { // there is nobody to give a file to, and installers stop if that fails
		f.Answer(append(slices.Clone(seccomp.ChownCalls), unix.SYS_SETGROUPS), seccomp.Fail(0))
	}
	families := seccomp.Filter{seccomp.LoadArg(0)} // vsock above all, which ignores network namespaces
	families.Answer([]uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}, seccomp.Allow)
	f.Answer([]uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR}, append(families, seccomp.Fail(unix.EAFNOSUPPORT))...)
	return install(f, unix.SECCOMP_FILTER_FLAG_TSYNC)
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
	f := seccomp.Filter{seccomp.LoadCall}
	f.When(unix.SYS_PRLIMIT64,
		seccomp.LoadArg(0), seccomp.Jump(unix.BPF_JEQ, 0, 5, 0),
		seccomp.LoadArg(2), seccomp.Jump(unix.BPF_JEQ, 0, 0, 2),
		seccomp.LoadArgHigh(2), seccomp.Jump(unix.BPF_JEQ, 0, 1, 0),
		seccomp.Fail(unix.EPERM), seccomp.Allow)
	return install(f, 0)
}

// KeepCPUs holds the calling thread, and all that it starts, to the CPUs that
// it has. A change of affinity is a hint, so it succeeds and does nothing.
func KeepCPUs() error {
	f := seccomp.Filter{seccomp.LoadCall}
	f.When(unix.SYS_SCHED_SETAFFINITY, seccomp.Fail(0))
	err := install(f, 0)
	if errors.Is(err, unix.EACCES) && unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == nil { // outside a container
		err = install(f, 0)
	}
	return err
}

// install allows what f has not decided.
func install(f seccomp.Filter, flags uintptr) error {
	_, err := append(f, seccomp.Allow).Install(flags)
	return err
}
