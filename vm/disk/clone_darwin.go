package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// shareBlocks puts a clone of from in the place of the empty file to. It
// reports false if that cannot be done, and then a copy can go ahead.
func shareBlocks(from, to *os.File) (bool, error) {
	clone := to.Name() + ".clone" // clonefile makes the file itself
	if unix.Fclonefileat(int(from.Fd()), unix.AT_FDCWD, clone, 0) == nil {
		defer os.Remove(clone)
		return true, os.Rename(clone, to.Name())
	}
	return false, nil
}
