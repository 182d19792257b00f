package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/sandbox/keeper"
)

// DiskUse is what the state and cache folders take on the host, in allocated bytes, for all projects together.
type DiskUse struct {
	Sandboxes int64 `json:"sandboxes"` // with kept workspaces and spares
	Images    int64 `json:"images"`    // with snapshots and the build cache, packed and unpacked
	Other     int64 `json:"other"`     // kernels, templates, logs and the like
	Total     int64 `json:"total"`
}

func (u DiskUse) String() string {
	return fmt.Sprintf("Disk use on the host, for all projects: %v (sandboxes %v, images and snapshots %v, other %v).",
		config.Size(u.Total), config.Size(u.Sandboxes), config.Size(u.Images), config.Size(u.Other))
}

// measured is the folders' sizes as of the last DiskUse, by path.
var measured struct {
	mu    sync.Mutex
	sizes map[string]folderSize
}

// DiskUse walks only the folders that may have changed since it last did.
func (m *Manager) DiskUse() (use DiskUse) {
	measured.mu.Lock()
	defer measured.mu.Unlock()
	before := measured.sizes
	measured.sizes = map[string]folderSize{}
	add := func(sum *int64, path string, settled bool) {
		size := before[path].refresh(path, settled)
		measured.sizes[path] = size
		*sum += size.bytes
	}
	// Volumes and unpacked images change only under a keeper, or while their names have a suffix.
	addVolumes := func(sum *int64, dir string) {
		for _, name := range namesIn(dir) {
			path := filepath.Join(dir, name)
			add(sum, path, filepath.Ext(name) == "" && !keeper.Dir(path).Running())
		}
	}
	for _, root := range []string{m.Config.Paths.State, m.Config.Paths.Cache} {
		for _, name := range namesIn(root) {
			switch path := filepath.Join(root, name); name {
			case "sandboxes":
				addVolumes(&use.Sandboxes, path)
			case droppedDir, unpackedDir, "host-image":
				addVolumes(&use.Images, path)
			case imagesDir:
				add(&use.Images, path, false)
			default:
				add(&use.Other, path, false)
			}
		}
	}
	use.Total = use.Sandboxes + use.Images + use.Other
	return use
}

// folderSize is what a folder took on disk, and how things stood when it was walked.
type folderSize struct {
	bytes    int64
	walked   time.Time
	modified time.Time // of the folder itself, which each start of a keeper and each swap changes
	settled  bool      // nothing was writing below it
	free     int64     // on its file system
}

// refresh walks the folder again, unless it has been settled all along or, for up to a
// minute, its file system's free space has moved by less than a hundredth of its size.
func (old folderSize) refresh(path string, settled bool) folderSize {
	var space unix.Statfs_t
	info, err := os.Lstat(path)
	if err != nil || unix.Statfs(filepath.Dir(path), &space) != nil {
		return folderSize{}
	}
	now := folderSize{walked: time.Now(), modified: info.ModTime(), settled: settled, free: int64(space.Bfree) * int64(space.Bsize)} //nolint:unconvert // the type differs on macOS
	quiet := max(now.free-old.free, old.free-now.free) < old.bytes/100 && now.walked.Sub(old.walked) < time.Minute
	if now.modified.Equal(old.modified) && settled == old.settled && (settled || quiet) {
		return old
	}
	now.bytes = hostfs.Allocated(path)
	return now
}
