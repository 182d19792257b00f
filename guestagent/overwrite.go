package guestagent

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// smallFile is the size up to which a write is over in microseconds. A rename would take
// twenty times as long, because ext4 then starts to write the file out.
const smallFile = 16 << 10

var pageSize = int64(os.Getpagesize())

// overwrite gives f, which has size bytes, new content. A failure leaves the old.
// Wherever a kill could well leave a mix of the two, it tries a rename first.
func (a *agent) overwrite(f *os.File, size int64, content []byte) error {
	length := int64(len(content))
	brief := max(size, length) <= smallFile
	if a.machine.OwnKernel() { // which dies with the sandbox, perhaps while it writes out the blocks
		brief = length == size && size <= pageSize
	}
	if size > 0 && !brief && swapIn(f, content) == nil {
		return nil
	}
	return writeInPlace(f, size, content)
}

var errIrreplaceable = errors.New("a new file would differ in more than its content")

// swapIn renames a new file over old, with the same owner, mode and extended attributes.
// It fails for a file with several names, a mount point, and a disk without room for both.
func swapIn(old *os.File, content []byte) error {
	path, err := filepath.EvalSymlinks(old.Name())
	if err != nil {
		return err
	}
	dir, err := openFolder(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	name := filepath.Base(path)
	var opened, named unix.Stat_t
	if unix.Fstat(int(old.Fd()), &opened) != nil || unix.Fstatat(int(dir), name, &named, unix.AT_SYMLINK_NOFOLLOW) != nil ||
		opened.Dev != named.Dev || opened.Ino != named.Ino || opened.Nlink != 1 {
		return errIrreplaceable
	}
	return dir.Replace(name, content, func(fd int) error {
		// In this order, because a change of owner clears setuid and capabilities.
		return errors.Join(
			unix.Fchown(fd, int(opened.Uid), int(opened.Gid)),
			copyXattrs(int(old.Fd()), fd),
			unix.Fchmod(fd, uint32(opened.Mode&0o7777)), //nolint:unconvert // 16 bits on macOS
		)
	})
}

// copyXattrs fails unless to ends up with exactly the attributes of from. It may have inherited one from its folder.
func copyXattrs(from, to int) error {
	buffer := make([]byte, 4<<10) // all that ext4 stores for a file
	list := func(fd int) ([]string, error) {
		size, err := unix.Flistxattr(fd, buffer)
		if errors.Is(err, unix.ENOTSUP) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return strings.FieldsFunc(string(buffer[:size]), func(r rune) bool { return r == 0 }), nil
	}
	wanted, err := list(from)
	if err != nil {
		return err
	}
	inherited, err := list(to)
	if err != nil || slices.ContainsFunc(inherited, func(name string) bool { return !slices.Contains(wanted, name) }) {
		return errIrreplaceable
	}
	for _, name := range wanted {
		size, err := unix.Fgetxattr(from, name, buffer)
		if err == nil {
			err = unix.Fsetxattr(to, name, buffer[:size], 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeInPlace puts the old bytes back if it fails. That needs no room that the failed write has not taken.
func writeInPlace(f *os.File, size int64, content []byte) error {
	length := int64(len(content))
	var old []byte
	if size > 0 && length > pageSize { // one page is written wholly or not at all
		old = readStart(f.Name(), min(size, length))
	}
	if _, err := f.WriteAt(content, 0); err != nil {
		_ = f.Truncate(size)
		_, _ = f.WriteAt(old, 0) // in a sparse file it may stop where the write did
		return err
	}
	if length < size {
		return f.Truncate(length)
	}
	return nil
}

// readStart returns what can be read of a file's first size bytes.
func readStart(path string, size int64) []byte {
	f, _, err := openRegular(path, unix.O_RDONLY)
	if err != nil {
		return nil
	}
	defer f.Close()
	start := make([]byte, size)
	n, _ := io.ReadFull(f, start)
	return start[:n]
}
