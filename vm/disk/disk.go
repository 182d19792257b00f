// Package disk makes, grows and copies the sparse raw disks of virtual
// machines. It needs no mkfs: every disk starts as the same small ext4 file
// system, which the guest grows to fill it.
//
// The guest mounts the disk without noinit_itable, calls EXT4_IOC_RESIZE_FS,
// and then remounts with noinit_itable. With that option the resize itself
// zeroes the new inode tables, and without it a kernel thread does so later.
// Either writes 3% of the disk's size where the device cannot punch holes.
package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sandbox-mcp/vm/disk/internal/blank"
)

const mib = 1 << 20

// The sizes that a disk can have, in bytes.
const (
	MinSize = blank.Size
	MaxSize = 1 << 40
)

// Create writes a disk with an empty file system, replacing any file at path.
// size is rounded up to whole MiB. The disk appears whole or not at all, and
// only the user can read it. It reaches stable storage with the guest's first
// flush.
func Create(path string, size int64) error {
	size, err := roundSize(size)
	if err == nil {
		err = writeAside(path, func(f *os.File) error {
			if err := f.Truncate(size); err != nil {
				return err
			}
			return blank.Write(f)
		})
	}
	if err != nil {
		return fmt.Errorf("create disk %s: %w", path, err)
	}
	return nil
}

// Grow extends the disk at path to size, rounded up to whole MiB. A disk that
// is already as large is left alone.
func Grow(path string, size int64) error {
	info, err := os.Stat(path)
	if err == nil && size > info.Size() {
		if size, err = roundSize(size); err == nil {
			err = os.Truncate(path, size)
		}
	}
	if err != nil {
		return fmt.Errorf("grow disk %s: %w", path, err)
	}
	return nil
}

func roundSize(size int64) (int64, error) {
	if size < MinSize || size > MaxSize {
		return 0, fmt.Errorf("%d bytes is out of range; choose a size from %d MiB to %d TiB", size, MinSize/mib, MaxSize>>40)
	}
	return (size + mib - 1) / mib * mib, nil
}

// writeAside has fill write a new file beside path, which then replaces path.
func writeAside(path string, fill func(*os.File) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".partial-*")
	if err != nil {
		return err
	}
	if err = errors.Join(fill(f), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(f.Name()))
	}
	return nil
}
