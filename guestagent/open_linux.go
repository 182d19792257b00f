package guestagent

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// openForCaller follows no link into the agent's own descriptors, and leaves
// processes' files to commands: the agent has more power than they do.
func openForCaller(path string, flags int) (int, error) {
	how := &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_MAGICLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o644
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, how)
	if err != nil {
		return -1, err
	}
	var volume unix.Statfs_t
	if err = unix.Fstatfs(fd, &volume); err == nil && volume.Type == unix.PROC_SUPER_MAGIC {
		err = errors.New("it is in /proc; use `exec` for that")
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// openTerminal gets the terminal from its master, since among the host's files no name of one may be opened.
func openTerminal() (master, terminal *os.File, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, nil, err
	}
	master = os.NewFile(uintptr(fd), "/dev/ptmx")
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err != nil {
		master.Close()
		return nil, nil, err
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		master.Close()
		return nil, nil, errno
	}
	return master, os.NewFile(peer, "/dev/pts/"+strconv.Itoa(int(number))), nil
}
