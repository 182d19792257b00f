package template

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sandbox-mcp/internal/hostfs"
)

const (
	// MaxIdle is how long a template is kept without a use.
	MaxIdle = 14 * 24 * time.Hour
	// maxKept bounds the templates, apart from those in use.
	maxKept = 12
)

// Collect removes the templates that are stale, damaged, unused for maxIdle or
// beyond the newest few, and what killed processes left. It never removes one
// that is in use or being made. It returns the bytes freed.
func (s Store) Collect(maxIdle time.Duration) (freed int64) {
	entries, _ := os.ReadDir(string(s)) // there may be none
	lastUse := map[string]time.Time{}
	var dirs []string
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry.Name(), ".")
		dir := filepath.Join(string(s), name)
		if info, err := entry.Info(); err == nil && name == entry.Name() {
			lastUse[dir] = info.ModTime()
		}
		dirs = append(dirs, dir)
	}
	dirs = slices.Compact(dirs)
	slices.SortFunc(dirs, func(a, b string) int { return lastUse[b].Compare(lastUse[a]) })
	kept := 0
	for _, dir := range dirs {
		if kept < maxKept && time.Since(lastUse[dir]) < maxIdle && intact(dir) {
			kept++
		} else {
			freed += remove(dir, entries)
		}
	}
	return freed
}

// remove removes a template, and those of the store's entries that go with it.
func remove(dir string, entries []os.DirEntry) (freed int64) {
	making, err := hostfs.TryLock(dir + ".lock")
	if err != nil {
		return 0
	}
	defer making.Close()
	if memory := filepath.Join(dir, memoryFile); hostfs.Exists(memory) {
		unused, err := hostfs.TryLock(memory)
		if err != nil {
			return 0
		}
		defer unused.Close()
	}
	for _, entry := range entries {
		path := filepath.Join(filepath.Dir(dir), entry.Name())
		if path == dir || strings.HasPrefix(path, dir+".partial-") || path == dir+".rejected" && !rejected(dir) {
			if size := hostfs.Allocated(path); os.RemoveAll(path) == nil {
				freed += size
			}
		}
	}
	os.Remove(dir + ".lock")
	return freed
}
