package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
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

// sizesFile, in the cache folder, has the folders' sizes as of any process's last DiskUse.
// If it is missing or damaged, they are all walked.
const sizesFile = "disk-use.json"

// DiskUse walks only the folders that may have changed since they were last measured.
func (m *Manager) DiskUse() (use DiskUse) {
	file := filepath.Join(m.Config.Paths.Cache, sizesFile)
	var before map[string]folderSize
	if saved, err := os.ReadFile(file); err == nil {
		_ = json.Unmarshal(saved, &before)
	}
	sizes := map[string]folderSize{}
	add := func(sum *int64, path string, settled bool) {
		sizes[path] = before[path].refresh(path, settled)
		*sum += sizes[path].Bytes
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
	if saved, err := json.Marshal(sizes); err == nil && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
		_ = os.WriteFile(file, saved, 0o600)
	}
	use.Total = use.Sandboxes + use.Images + use.Other
	return use
}

// folderSize is what a folder took on disk, and how things stood when it was walked.
type folderSize struct {
	Bytes    int64
	Walked   time.Time
	Modified time.Time // of the folder itself, which each start of a keeper and each swap changes
	Settled  bool      // nothing was writing below it
	Free     int64     // on its file system
}

// refresh walks the folder again, unless it has been settled for up to a day or, for up to a
// minute, its file system's free space has moved by less than a hundredth of its size.
func (old folderSize) refresh(path string, settled bool) folderSize {
	var space unix.Statfs_t
	info, err := os.Lstat(path)
	if err != nil || unix.Statfs(filepath.Dir(path), &space) != nil {
		return folderSize{}
	}
	now := folderSize{Walked: time.Now(), Modified: info.ModTime(), Settled: settled, Free: int64(space.Bfree) * int64(space.Bsize)} //nolint:unconvert // the type differs on macOS
	age := now.Walked.Sub(old.Walked).Abs()
	quiet := max(now.Free-old.Free, old.Free-now.Free) < old.Bytes/100 && age < time.Minute
	if now.Modified.Equal(old.Modified) && settled == old.Settled && (settled && age < 24*time.Hour || quiet) {
		return old
	}
	now.Bytes = hostfs.Allocated(path)
	return now
}
