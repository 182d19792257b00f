//go:build linux

package broker

import (
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/inside"
)

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// locate opens a path as the caller would, without the right to read or write. An empty one is dir itself.
func (c *call) locate(dir int, path string, flags int) (int, error) {
	how := unix.O_PATH | unix.O_CLOEXEC
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 && path != "" {
		how |= unix.O_NOFOLLOW
	}
	if rest, ok := strings.CutPrefix(path, "/proc/self/"); ok {
		return unix.Open(c.procDir()+"/"+rest, how, 0)
	} else if strings.HasPrefix(path, "/") {
		return unix.Open(path, how, 0)
	}
	start := c.procDir() + "/cwd"
	if dir != unix.AT_FDCWD {
		start = c.procDir() + "/fd/" + strconv.Itoa(dir)
	}
	base, err := unix.Open(start, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, unix.EBADF
	}
	if path == "" {
		return base, nil
	}
	defer unix.Close(base)
	return unix.Openat(base, path, how, 0)
}

// withOwn acts on a file if it lies in the sandbox's folders. Landlock lets no file be linked or moved there from outside.
func (b *Broker) withOwn(c *call, dir int, path string, flags int, act func(fd int) error) error {
	fd, err := c.locate(dir, path, flags)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	where, _ := os.Readlink(fdPath(fd))
	if !inside.Any(where, b.Folders) {
		return unix.EACCES
	}
	if err := c.confirm(); err != nil {
		return err
	}
	return act(fd)
}

// pathAt returns the path in an argument, which may be empty only if flags say so.
func (c *call) pathAt(n, flags int) (string, error) {
	path, err := c.path(n)
	if err == nil && path == "" && flags&unix.AT_EMPTY_PATH == 0 {
		return "", unix.ENOENT
	}
	return path, err
}

func (b *Broker) chmod(c *call) (err error) {
	path, mode, flags := "", c.int(1), 0
	if c.number == unix.SYS_FCHMODAT2 {
		flags = c.int(3)
	}
	if c.number != unix.SYS_FCHMOD {
		if path, err = c.pathAt(1, flags); err != nil {
			return err
		}
		mode = c.int(2)
	}
	return b.withOwn(c, c.int(0), path, flags, func(fd int) error { return unix.Chmod(fdPath(fd), uint32(mode)) })
}

func (b *Broker) setTimes(c *call) (err error) {
	path, flags := "", c.int(3)
	if c.args[1] != 0 {
		if path, err = c.pathAt(1, flags); err != nil {
			return err
		}
	}
	times := [2]unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
	if c.args[2] != 0 {
		if err := c.read(c.args[2], unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times))); err != nil {
			return err
		}
	}
	return b.withOwn(c, c.int(0), path, flags, func(fd int) error { return unix.UtimesNanoAt(fd, "", times[:], unix.AT_EMPTY_PATH) })
}

// watch is brokered because a watch on a folder gives the names in it.
func (b *Broker) watch(c *call) (id int, _ error) {
	events, flags := uint32(c.args[2]), 0
	if events&unix.IN_DONT_FOLLOW != 0 {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	path, err := c.pathAt(1, flags)
	if err != nil {
		return 0, err
	}
	watcher, err := c.descriptor()
	if err != nil {
		return 0, err
	}
	defer unix.Close(watcher)
	err = b.withOwn(c, unix.AT_FDCWD, path, flags, func(fd int) (err error) {
		id, err = unix.InotifyAddWatch(watcher, fdPath(fd), events&^unix.IN_DONT_FOLLOW)
		return err
	})
	return id, err
}

// openPeer opens the terminal of a master that the caller holds. Landlock hides
// /dev/pts, where the user's other terminals are.
func openPeer(c *call) {
	master, err := c.descriptor()
	if err != nil {
		c.finish(0, err)
		return
	}
	defer unix.Close(master)
	flags := c.int(2)&(unix.O_ACCMODE|unix.O_NONBLOCK) | unix.O_NOCTTY | unix.O_CLOEXEC
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, uintptr(flags))
	if errno != 0 {
		err = errno
	}
	c.give(int(peer), err, c.int(2))
}
