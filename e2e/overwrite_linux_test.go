package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/testkit"
)

func TestOverwrite(t *testing.T) {
	long := strings.Repeat("new\n", 5000)
	on(t, []*tier{host}, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t))
		t.Run("a new file takes the place of the old, whole", func(t *testing.T) {
			// A reader of the old file sees what a kill would have left.
			c.sh(t, "mkdir swap; cd swap; echo old >file; chmod 4751 file; ln -s file link; cd ..")
			c.call(t, "bg", args{"name": "reader", "command": "exec <swap/file; touch opened; " + untilExists("written") + "; cat"})
			c.await(t, "test -e opened")
			c.call(t, "write_file", args{"path": "swap/link", "content": long})
			c.sh(t, "touch written")
			equal(t, "the old file", c.awaitJob(t, "reader").Output, "old\n")
			equal(t, "the folder", c.sh(t, "ls -A swap; readlink swap/link; stat -c '%a %s' swap/file"), "file\nlink\nfile\n4751 20000")
		})
		t.Run("hard links", func(t *testing.T) {
			c.sh(t, "echo old >first; ln first second")
			for _, content := range []string{long, "short\n"} {
				c.call(t, "write_file", args{"path": "first", "content": content})
				equal(t, "the other name", c.sh(t, "cat second"), strings.TrimSpace(content))
			}
		})
		t.Run("owner and extended attributes", func(t *testing.T) {
			c.needs(t, "python3")
			const describe = `stat -c %u:%g marked; python3 -c 'import os; print(os.getxattr("marked", "user.mark"))'`
			before := c.sh(t, `echo old >marked; chown 12:34 marked 2>/dev/null; python3 -c 'import os; os.setxattr("marked", "user.mark", b"kept")'; `+describe)
			c.call(t, "edit_file", args{"path": "marked", "old": "old", "new": long})
			equal(t, "attributes", c.sh(t, describe), before)
		})
	})
}

// TestOverwriteOnAFullDisk keeps the state on a small file system that only this test sees.
func TestOverwriteOnAFullDisk(t *testing.T) {
	withOwnMounts(t, func(mount func(dir, size string)) {
		home := newHome(t, testkit.Options{Config: busybox.settings(t, busyboxImage)})
		stateDir := filepath.Join(home.Dir, "state")
		mount(stateDir, "64m")
		t.Cleanup(func() { testkit.Check(t, home.Stop()) })
		c := connect(t, home)
		const sums = "md5sum plain sparse linked"
		before := c.sh(t, "yes old | head -c 100000 >plain; cp plain shortened; cp plain sparse; truncate -s 4M sparse; cp plain linked; truncate -s 4M linked; ln linked other; "+sums)

		var disk unix.Statfs_t
		filler, err := unix.Open(filepath.Join(stateDir, "filler"), unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
		testkit.Check(t, err)
		defer unix.Close(filler)
		testkit.Check(t, unix.Statfs(stateDir, &disk))
		equal(t, "the disk's size", int64(disk.Blocks)*disk.Bsize, 64<<20)
		testkit.Check(t, unix.Fallocate(filler, 0, 0, min(int64(disk.Bavail)*disk.Bsize, 64<<20)-64<<10))

		for _, path := range []string{"plain", "sparse", "linked"} {
			c.refuses(t, "write_file", args{"path": path, "content": strings.Repeat("new\n", 1<<19)}, "is full")
		}
		c.call(t, "write_file", args{"path": "shortened", "content": strings.Repeat("x", 90000)}) // fits only where the old one is
		testkit.Check(t, unix.Ftruncate(filler, 0))
		equal(t, "the files", c.sh(t, sums), before)
		equal(t, "the shortened file", c.sh(t, "wc -c <shortened; tr -d x <shortened"), "90000")
	})
}
