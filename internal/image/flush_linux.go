package image

import (
	"os"

	"golang.org/x/sys/unix"
)

// startFlush has the disk begin on a part of f, so that the Sync at the end has little left to do.
func startFlush(f *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE) // Sync reports a failure
}
