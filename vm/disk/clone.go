package disk

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Clone copies the disk src to dst, replacing any file there. The two share
// their blocks where the host's file system allows, and holes stay holes. dst
// appears whole or not at all, and reaches stable storage with its guest's
// first flush. Nothing may write to src meanwhile.
func Clone(src, dst string) error {
	from, err := os.Open(src)
	if err == nil {
		defer from.Close()
		err = writeAside(dst, func(to *os.File) error {
			if shared, err := shareBlocks(from, to); shared || err != nil {
				return err
			}
			return copySparse(from, to)
		})
	}
	if err != nil {
		return fmt.Errorf("clone disk %s: %w", src, err)
	}
	return nil
}

// copySparse copies the parts of from that hold data to the empty file to.
func copySparse(from, to *os.File) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	if err := to.Truncate(info.Size()); err != nil {
		return err
	}
	for end := int64(0); ; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) { // only a hole remains
			return nil
		} else if err != nil {
			return err
		}
		if end, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := copyRange(from, to, start, end); err != nil {
			return err
		}
	}
}

// copyRange seeks both files, which lets io.CopyN copy inside the kernel.
func copyRange(from, to *os.File, start, end int64) error {
	for _, f := range []*os.File{from, to} {
		if _, err := f.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	_, err := io.CopyN(to, from, end-start)
	return err
}
