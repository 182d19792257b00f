package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// shareBlocks makes the empty file to a reflink of from. It reports false if
// that cannot be done, and then a copy can go ahead.
func shareBlocks(from, to *os.File) (bool, error) {
	return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil, nil
}
