package proc

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// The ids that a container gets when root starts it: above those that systemd
// and useradd hand out. They own stored files, so they never change.
const (
	FirstID = 0x70000000
	IDCount = 1 << 16
)

// Namespaces is how a container's agent is started, with the given users and
// groups. With none, it has only this process's own, as root.
func Namespaces(users, groups []syscall.SysProcIDMap) *syscall.SysProcAttr {
	sys := &syscall.SysProcAttr{
		Setsid: true,
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC |
			unix.CLONE_NEWUTS | unix.CLONE_NEWNET | unix.CLONE_NEWCGROUP,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if users != nil {
		sys.UidMappings, sys.GidMappings, sys.GidMappingsEnableSetgroups = users, groups, true
		// The agent stays the host's root, unmapped, until it has opened its
		// volumes. Only ambient capabilities survive its exec meanwhile.
		for capability := range uintptr(unix.CAP_SETFCAP + 1) {
			sys.AmbientCaps = append(sys.AmbientCaps, capability)
		}
	}
	return sys
}
