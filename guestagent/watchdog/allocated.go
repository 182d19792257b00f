package watchdog

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/shell/proc"
)

// tally adds up files on one file system, each once.
type tally struct {
	bytes int64
	files int
	seen  map[uint64]bool // of the files that can be met twice, by inode
}

// allocated returns the bytes that the volumes take on disk, with the deleted
// files that the processes hold open. What vanishes meanwhile is skipped.
func allocated(volumes []string, list []proc.Info) int64 {
	t := tally{seen: map[uint64]bool{}}
	for _, volume := range volumes {
		t.folder(unix.AT_FDCWD, volume+"/.")
	}
	for _, p := range list {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID))
		for _, link := range links {
			var stat unix.Stat_t
			if unix.Stat(link, &stat) == nil && stat.Nlink == 0 && stat.Blocks > 0 && !inMemory(link) {
				t.add(&stat)
			}
		}
	}
	return t.bytes
}

func inMemory(path string) bool {
	const tmpfs = 0x01021994
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && fs.Type == tmpfs
}

func (t *tally) add(stat *unix.Stat_t) {
	if t.files++; t.files%1024 == 0 {
		time.Sleep(50 * time.Microsecond) // the agent has one processor, and calls wait for it
	}
	if stat.Nlink != 1 && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		if t.seen[stat.Ino] {
			return
		}
		t.seen[stat.Ino] = true
	}
	t.bytes += stat.Blocks * 512
}

// folder goes by descriptors, so that no path is too long and no link is followed.
func (t *tally) folder(parent int, name string) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(1024)
		for _, name := range names {
			var stat unix.Stat_t
			if unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue
			}
			if t.add(&stat); stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				t.folder(fd, name)
			}
		}
		if err != nil {
			return
		}
	}
}
