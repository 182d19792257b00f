//go:build linux

package broker

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
)

// notification is struct seccomp_notif.
type notification struct {
	id     uint64
	thread uint32
	_      uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// gift is struct seccomp_notif_addfd.
type gift struct {
	id                 uint64
	flags, fd, _, mode uint32
}

// call is a system call whose thread waits for one of proceed, finish and give.
type call struct {
	notification
	listener int
}

func (c *call) ioctl(request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.listener), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

// send fails only if the caller has been killed.
func (c *call) send(r response) {
	for errors.Is(c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)), unix.EINTR) {
	}
}

// proceed has the kernel make the call, under Landlock's rules.
func (c *call) proceed() { c.send(response{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) }

// finish gives the call its result.
func (c *call) finish(value int, err error) {
	if err == nil {
		c.send(response{id: c.id, value: int64(value)})
		return
	}
	errno := unix.EPERM
	errors.As(err, &errno)
	c.send(response{id: c.id, errno: -int32(errno)})
}

// give is finish for a call that returns a descriptor. It closes fd.
func (c *call) give(fd int, err error, openFlags int) {
	if err != nil {
		c.finish(0, err)
		return
	}
	// In two steps: a signal to this thread during the kernel's single one could lose the answer.
	g := gift{id: c.id, fd: uint32(fd), mode: uint32(openFlags & unix.O_CLOEXEC)}
	given, errno := uintptr(0), unix.EINTR
	for errno == unix.EINTR {
		given, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(c.listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&g)))
	}
	if unix.Close(fd); errno != 0 {
		err = errno
	}
	c.finish(int(given), err)
}

// confirm fails if the caller has gone, when its id may have passed to a
// process of the host. Call it between taking from the caller and acting.
func (c *call) confirm() error {
	for {
		if err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// int returns an argument of C's type int.
func (c *call) int(n int) int { return int(int32(c.args[n])) }

// read fills buffer from the caller's memory.
func (c *call) read(address uint64, buffer []byte) error {
	n, err := unix.ProcessVMReadv(int(c.thread), []unix.Iovec{{Base: &buffer[0], Len: uint64(len(buffer))}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	if err == nil && n < len(buffer) {
		return unix.EFAULT
	}
	return err
}

// path returns the path that an argument points to.
func (c *call) path(n int) (string, error) {
	const piece = 256 // divides every page size, so that no read spans two pages
	var path []byte
	for address := c.args[n]; len(path) < unix.PathMax; address += piece - address%piece {
		buffer := make([]byte, piece-address%piece)
		if err := c.read(address, buffer); err != nil {
			return "", err
		}
		text, _, ended := bytes.Cut(buffer, []byte{0})
		if path = append(path, text...); ended {
			return string(path), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

func (c *call) procDir() string { return "/proc/" + strconv.Itoa(int(c.thread)) }

// process returns the id of the caller's process.
func (c *call) process() int {
	if thread := int(c.thread); unix.Tgkill(thread, thread, 0) == nil { // it is the first, as most are
		return thread
	}
	status, _ := os.ReadFile(c.procDir() + "/status") // a caller that has gone has the id 0
	return int(boot.Counter(status, "Tgid:"))
}

// descriptor returns a copy of the descriptor that is the first argument.
func (c *call) descriptor() (int, error) {
	process, err := unix.PidfdOpen(c.process(), 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	if err := c.confirm(); err != nil {
		return -1, err
	}
	return unix.PidfdGetfd(process, c.int(0), 0)
}
