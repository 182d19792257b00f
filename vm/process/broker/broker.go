//go:build linux

// Package broker decides the system calls of a process sandbox that Landlock
// cannot: it has no rule for a network address, a file's mode or times, another
// process's limits, or a process's own part of /proc. A seccomp filter refuses
// some calls outright and hands others to the Broker. Start from Install.
//
// A caller can change its memory and its descriptors at any moment. So a call
// is either judged by its registers alone, or made here on copies, or passed on
// for Landlock to judge.
package broker

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"sandbox-mcp/shell/proc"
)

// Broker is what one sandbox owns.
type Broker struct {
	Mark         proc.Mark
	Folders      []string // that it may write, with no link in their names
	SharedMemory string   // a folder that stands in for /dev/shm, and that only the broker touches
	ProxyPort    int
	// ScopedSignals says that Landlock keeps signals in, so that they need not all come here.
	ScopedSignals bool
	// Agent is the process that commands may not signal.
	Agent atomic.Int64

	listener int
	servers  servers
	dialling chan struct{}
}

// maxDialling bounds the threads that wait in connect.
const maxDialling = 256

// Check says what this host lacks for a broker, if anything.
func Check() error {
	action := uint32(unix.SECCOMP_RET_USER_NOTIF)
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action))); errno != 0 {
		return fmt.Errorf("the kernel has no seccomp notifications (%w); boot one built with CONFIG_SECCOMP_FILTER", errno)
	}
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) > 0 && (scope[0] > '2' || scope[0] == '2' && os.Geteuid() != 0) {
		return errors.New("no process may inspect its children here; run: sudo sysctl kernel.yama.ptrace_scope=1")
	}
	if _, err := unix.PidfdGetfd(-1, 0, 0); !errors.Is(err, unix.EBADF) {
		return fmt.Errorf("pidfd_getfd is forbidden here (%w); inside Docker, add --cap-add SYS_PTRACE", err)
	}
	return nil
}

// Install filters the calling thread, and so all that it starts, and serves
// them for as long as this process runs.
func (b *Broker) Install() (err error) {
	b.listener, err = b.filter().Install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("%w, since whatever this program runs in has the only listener that Linux allows", err)
	} else if err != nil {
		return err
	}
	b.dialling = make(chan struct{}, maxDialling)
	go b.serve()
	return nil
}

func (b *Broker) serve() {
	// Caller and broker then take turns on one processor. Before Linux 6.6 they do not, which is only slower.
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(b.listener), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		c := &call{listener: b.listener}
		if err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)); err == nil {
			b.decide(c)
		} else if b.deserted() {
			return
		}
	}
}

// deserted reports whether the last process under the filter has ended.
func (b *Broker) deserted() bool {
	fds := []unix.PollFd{{Fd: int32(b.listener), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds, 0)
	return fds[0].Revents&unix.POLLHUP != 0
}

// decide answers c, though a connection that has to wait does so later.
func (b *Broker) decide(c *call) {
	c.modernize()
	switch c.number {
	case unix.SYS_OPENAT:
		b.open(c)
	case unix.SYS_LINKAT:
		b.link(c)
	case unix.SYS_UNLINKAT:
		b.unlink(c)
	case unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2:
		c.finish(0, b.chmod(c))
	case unix.SYS_UTIMENSAT:
		c.finish(0, b.setTimes(c))
	case unix.SYS_INOTIFY_ADD_WATCH:
		c.finish(b.watch(c))
	case unix.SYS_IOCTL:
		openPeer(c)
	case unix.SYS_CONNECT:
		b.connect(c)
	case unix.SYS_LISTEN:
		c.finish(0, b.listen(c))
	default:
		if err := b.checkTarget(c); err != nil {
			c.finish(0, err)
		} else {
			c.proceed()
		}
	}
}

// checkTarget judges a call that acts on a process. One outside the sandbox seems not to exist.
func (b *Broker) checkTarget(c *call) error {
	target := c.int(0)
	if c.number == unix.SYS_SETPRIORITY || c.number == unix.SYS_IOPRIO_SET {
		target = c.int(1) // the filter has seen that it is a process
	}
	agent := int(b.Agent.Load())
	switch {
	case target == -1, c.number == unix.SYS_KILL && c.int(1) != 0 && (target == agent || target == -agent):
		return unix.EPERM
	case target == 0, b.Mark.On(target), c.number == unix.SYS_KILL && b.ownsGroup(-target):
		return nil
	}
	return unix.ESRCH
}

// ownsGroup goes by any one member, since a group lies within a session, and the sandbox's sessions are its own.
func (b *Broker) ownsGroup(id int) bool {
	if id <= 0 || b.Mark.On(id) {
		return id > 0
	}
	for _, p := range b.Mark.List() {
		if group, err := unix.Getpgid(p.PID); err == nil && group == id {
			return true
		}
	}
	return false
}
