//go:build linux

package qemu

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"sandbox-mcp/vm"
)

// When a guest reports free pages, QEMU punches them out of the file behind its
// memory, even if the mapping is private, and drops its own copies only if that
// worked. Any guest could so erase a template under the others. A seccomp filter
// therefore hands QEMU's calls of fallocate to this process, which says that
// those on the template have succeeded, and lets those on disks go ahead.

// startGuarded calls start on a thread whose children cannot punch holes in base.
func startGuarded(base *os.File, start func() (*vm.Process, error)) (*vm.Process, error) {
	guarded, err := base.Stat()
	if err != nil {
		return nil, err
	}
	ended, end, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	var process *vm.Process
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the filter ends with the thread, whose end also kills QEMU
		defer ended.Close()
		listener, err := interceptFallocate()
		if err == nil {
			defer unix.Close(listener)
			process, err = start()
		}
		started <- err
		for err == nil && awaitCall(listener, int(ended.Fd())) {
			answerCall(listener, guarded)
		}
	}()
	if err := <-started; err != nil {
		end.Close()
		return nil, err
	}
	go func() {
		<-process.Ended()
		end.Close()
	}()
	return process, nil
}

func interceptFallocate() (listener int, _ error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FALLOCATE, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	// The second flag does nothing here but fail on a kernel too old to let a call go ahead.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("guard the template with seccomp: %w", errno)
	}
	return int(fd), nil
}

// awaitCall is false once ended has closed.
func awaitCall(listener, ended int) bool {
	fds := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}, {Fd: int32(ended), Events: unix.POLLIN}}
	for fds[0].Revents&unix.POLLIN == 0 {
		if _, err := unix.Poll(fds, -1); fds[1].Revents != 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return false
		}
	}
	return true
}

// The kernel's struct seccomp_notif and seccomp_notif_resp.
type (
	interceptedCall struct {
		id     uint64
		thread uint32
		_      [20]byte
		args   [6]uint64
	}
	callAnswer struct {
		id    uint64
		_     int64
		errno int32 // negative
		flags uint32
	}
)

func answerCall(listener int, guarded os.FileInfo) {
	var call interceptedCall
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
		return // a signal withdrew it
	}
	answer := callAnswer{id: call.id}
	if file, err := os.Stat(fmt.Sprintf("/proc/%d/fd/%d", call.thread, int32(call.args[0]))); err != nil {
		answer.errno = -int32(unix.EPERM)
	} else if !os.SameFile(file, guarded) {
		answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	for errno := unix.EINTR; errno == unix.EINTR; {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
	}
}
