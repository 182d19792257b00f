package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/testkit"
)

type diskUse struct{ Sandboxes, Images, Total int64 }

func (c *client) diskUse(t *testing.T) diskUse {
	t.Helper()
	var status struct{ Disk diskUse }
	testkit.Check(t, json.Unmarshal(c.call(t, "status", nil).Structured, &status))
	return status.Disk
}

func TestDiskUseFollowsASandboxBetweenStops(t *testing.T) {
	const size = 8 << 20
	c := connect(t, prunableHome(t))
	c.sh(t, "true")
	c.cli(t, "stop", "default")
	start := c.diskUse(t).Sandboxes
	growth := func() int64 { return (c.diskUse(t).Sandboxes - start + size/2) / size }
	c.sh(t, "head -c 8388608 /dev/urandom >one")
	c.cli(t, "stop", "default")
	equal(t, "files, after a run that no status saw", growth(), 1)
	sizes := filepath.Join(c.home.Dir, "own-cache", "disk-use.json")
	testkit.Check(t, os.Truncate(sizes, 20))
	equal(t, "files, when the saved sizes are damaged", growth(), 1)
	c.sh(t, "cp one two")
	equal(t, "files, while it runs", growth(), 2)
	c.sh(t, "rm one two")
	eventually(t, "the space to return", func() bool { return growth() == 0 })
}

func TestSpaceIsCountedAndCollected(t *testing.T) {
	const size = 8 << 20
	c := connect(t, prunableHome(t))
	c.sh(t, "true")
	start := c.diskUse(t)
	c.sh(t, "head -c 9000000 /dev/urandom >/big")
	c.call(t, "snapshot", args{"snapshot_name": "big"})
	c.sh(t, "truncate -s 1G sparse")
	now := c.diskUse(t)
	equal(t, "growth, in files of that size", [2]int64{(now.Sandboxes - start.Sandboxes) / size, (now.Images - start.Images) / size}, [2]int64{1, 1})

	matches(t, c.call(t, "delete_snapshot", args{"snapshot_name": "big"}).Text, `freeing 8\.`)
	c.call(t, "reset", nil)
	c.sh(t, "true")
	c.call(t, "reset", nil) // which replaces the snapshot that has the file
	eventually(t, "the space to return", func() bool {
		now := c.diskUse(t)
		return now.Images+now.Sandboxes < start.Images+start.Sandboxes+size/2
	})
}

func TestWhatIsInUseIsNeverCollected(t *testing.T) {
	image, err := busyboxImage()
	testkit.Check(t, err)
	home := prunableHome(t)
	c := connect(t, home)
	c.cli(t, "image", "pull", image)
	unpacked := func() int {
		folders, _ := filepath.Glob(filepath.Join(home.Dir, "state", "unpacked", "*", "data", "rootfs", "bin", "busybox"))
		return len(folders)
	}

	t.Run("by another server's spare", func(t *testing.T) {
		pooled := connect(t, c.home.With("SANDBOX_MCP_POOL=1"))
		eventually(t, "a spare", func() bool { return pooled.call(t, "status", nil).Pool.Ready == 1 })
		c.cli(t, "prune")
		equal(t, "unpacked images", unpacked(), 1)
	})

	c.sh(t, "echo kept >/file")
	c.cli(t, "image", "rm", image)
	c.cli(t, "stop", "--all")
	c.cli(t, "prune")
	equal(t, "a stopped sandbox whose image has no name", c.sh(t, "cat /file"), "kept")

	c.call(t, "destroy", args{"sandbox": "default", "wipe_workspace": true})
	eventually(t, "the image to go", func() bool {
		c.cli(t, "prune")
		return unpacked()+len(c.storedFiles(t, "images/blobs")) == 0
	})
}

func TestPruneAsksBeforeItRemovesAWorkspace(t *testing.T) {
	c := connect(t, prunableHome(t))
	c.call(t, "exec", args{"command": "touch file", "sandbox": "old-one"})
	c.call(t, "destroy", args{"sandbox": "old-one"})
	c.sh(t, "touch file")
	moved, err := c.home.NewProject()
	testkit.Check(t, err)
	_, err = moved.Run("call", "snapshot", "snapshot_name=orphan")
	testkit.Check(t, err)
	c.cli(t, "stop", "--all")
	testkit.Check(t, os.Remove(moved.Project))

	for _, answer := range []string{"", "n\n"} {
		output, err := c.home.Feed(answer, "prune")
		testkit.Check(t, err)
		matches(t, output, "old-one", "orphan", "kept")
		equal(t, "sandboxes", c.states(t), map[string]string{"default": "stopped", "old-one": "workspace"})
	}
	output, err := c.home.Feed("y\n", "prune")
	testkit.Check(t, err)
	matches(t, output, "Removed 3 of 3")
	equal(t, "sandboxes", c.states(t), map[string]string{"default": "stopped"})
	lacks(t, "the next list", c.cli(t, "prune"), "orphan", "old-one")
	c.sh(t, "test -e file")
}

// prunableHome has a cache of its own, since prune would take the other tests' templates from the shared one.
func prunableHome(t *testing.T) *testkit.Home {
	t.Helper()
	home := newHome(t, testkit.Options{Config: busybox.settings(t, busyboxImage)})
	return home.With("SANDBOX_MCP_CACHE=" + filepath.Join(home.Dir, "own-cache"))
}
