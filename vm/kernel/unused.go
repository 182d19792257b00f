package kernel

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// markUsed dates a kernel's folder, for Unused.
func markUsed(dir string) { _ = os.Chtimes(dir, time.Time{}, time.Now()) } // the cache may be read-only

// Unused returns the folders of the cached kernels that nothing has asked for
// in that time, but for the last that was used of each architecture.
func Unused(cacheDir string, period time.Duration) (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(cacheDir, "kernel")) // there may be none
	used, latest := map[string]time.Time{}, map[string]time.Time{}
	archOf := func(dir string) string {
		arch, _, _ := strings.Cut(filepath.Base(dir), "-")
		return arch
	}
	for _, entry := range entries {
		dir := filepath.Join(cacheDir, "kernel", entry.Name())
		if info, err := entry.Info(); err == nil && filepath.Ext(dir) == "" {
			if used[dir] = info.ModTime(); used[dir].After(latest[archOf(dir)]) {
				latest[archOf(dir)] = used[dir]
			}
		}
	}
	for dir, at := range used {
		if at.Before(latest[archOf(dir)]) && time.Since(at) > period {
			paths = append(paths, dir)
		}
	}
	return paths
}
