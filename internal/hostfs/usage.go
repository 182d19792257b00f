package hostfs

import (
	"io/fs"
	"path/filepath"
	"syscall"
)

// Allocated returns the bytes that what can be read at and below path takes on disk.
func Allocated(path string) (total int64) {
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
		}
		return nil
	})
	return total
}
