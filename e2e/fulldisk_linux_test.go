package e2e

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestFullHostDisk(t *testing.T) { fullHostDisk(t, busybox) }

// fullHostDisk keeps the state on a small file system that only this test sees.
func fullHostDisk(t *testing.T, tier *tier) {
	withOwnMounts(t, func(mount func(dir, size string)) {
		const size = 128 << 20
		home := newHome(t, testkit.Options{Config: tier.settings(t, busyboxImage)})
		stateDir := filepath.Join(home.Dir, "state")
		mount(stateDir, "128m")
		t.Cleanup(func() { testkit.Check(t, home.Stop()) })
		filler, err := os.Create(filepath.Join(stateDir, "filler"))
		testkit.Check(t, err)
		defer filler.Close()
		fill := func() {
			for block, written := make([]byte, 64<<10), 0; written <= size; written += len(block) {
				if _, err := filler.Write(block); errors.Is(err, syscall.ENOSPC) {
					return
				}
			}
			t.Fatal("the file system is larger than it was made")
		}

		c := connect(t, home)
		large := strings.Repeat("large\n", 200_000)
		testkit.Check(t, os.WriteFile(filepath.Join(home.Project, "large"), []byte(large), 0o644))
		c.call(t, "write_file", args{"path": "kept", "content": "acknowledged"})
		c.call(t, "snapshot", args{"snapshot_name": "before"})
		c.call(t, "snapshot", args{"snapshot_name": "unwanted", "workspace": false})
		c.call(t, "write_file", args{"sandbox": "bulky", "path": "large", "content": large})

		fill()
		for _, call := range []struct {
			tool string
			args args
		}{
			{"write_file", args{"path": "new", "content": large}},
			{"upload", args{"local_path": "large"}},
			{"snapshot", args{"snapshot_name": "before"}},
			{"clone", args{"source": "bulky", "target": "copy"}},
		} {
			t.Run(call.tool, func(t *testing.T) { c.refuses(t, call.tool, call.args, "host's disk.* is full", "`destroy`") })
			fill()
		}
		if tier != vm { // which stops when it cannot write, and needs room to start again
			matches(t, c.call(t, "read_file", args{"path": "kept"}).Text, "^acknowledged")
			equal(t, "file, by a command", c.sh(t, "cat kept"), "acknowledged")
		}
		c.call(t, "destroy", args{"sandbox": "bulky", "wipe_workspace": true})
		c.call(t, "delete_snapshot", args{"snapshot_name": "unwanted"})
		c.cli(t, "prune")
		equal(t, "sandboxes", slices.Collect(maps.Keys(c.states(t))), []string{"default"})

		testkit.Check(t, filler.Truncate(0))
		c.call(t, "write_file", args{"path": "new", "content": "afterwards"})
		c.cli(t, "stop", "--all")
		equal(t, "files after a restart", c.sh(t, "cat kept new"), "acknowledgedafterwards")
		c.call(t, "restore", args{"sandbox": "copy", "snapshot_name": "before", "workspace": true})
		ran(t, c.execIn(t, "copy", "ls; cat kept"), 0, "kept\nacknowledged")
		c.cli(t, "audit", "--verify")
	})
}
