package tree

import (
	"strconv"

	"golang.org/x/sys/unix"
)

const ownDescriptors = "/proc/self/fd/"

func (d Dir) createNameless() (int, error) {
	if err := unix.Access(ownDescriptors, unix.F_OK); err != nil {
		return -1, err
	}
	return d.open(".", unix.O_WRONLY|unix.O_TMPFILE, 0o600)
}

func (d Dir) giveName(f descriptor, name string) error {
	return unix.Linkat(unix.AT_FDCWD, ownDescriptors+strconv.Itoa(int(f)), int(d), name, unix.AT_SYMLINK_FOLLOW)
}

// reserve allocates a large file at once, which spares ext4 the accounting for each block as it is written.
func (f descriptor) reserve(size int64) {
	_ = unix.Fallocate(int(f), 0, 0, size) // if there is no room, the write says so
}
