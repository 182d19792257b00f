package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/testkit"
)

func TestCloneOfARestoredSandbox(t *testing.T) {
	c := connect(t, busybox.project(t))
	c.sh(t, "echo saved >/etc/saved; echo saved >/etc/removed; export SAVED=yes")
	c.call(t, "snapshot", args{"snapshot_name": "saved"})
	c.call(t, "restore", args{"snapshot_name": "saved"})
	c.sh(t, "rm /etc/removed; echo later >later; export LATER=yes")
	c.cloneTo(t, "default", "copy", false)
	const look, want = "echo $(hostname; cat /etc/saved /etc/removed later 2>/dev/null) $SAVED $LATER", "copy saved later yes yes"
	equal(t, "the clone", c.shIn(t, "copy", look), want)
	c.cli(t, "stop", "copy")
	equal(t, "the clone after a restart", c.shIn(t, "copy", look), want)
}

func TestPreviousHoldsAKeptWorkspaceThatARestoreReplaced(t *testing.T) {
	c := connect(t, busybox.project(t))
	c.call(t, "snapshot", args{"snapshot_name": "empty"})
	c.sh(t, "echo kept >kept")
	c.call(t, "destroy", args{"sandbox": "default"})
	c.call(t, "restore", args{"snapshot_name": "empty", "workspace": true})
	c.call(t, "restore", args{"snapshot_name": "previous", "workspace": true})
	equal(t, "the workspace, on an image of busybox", c.sh(t, "cat kept; command -v bash; true"), "kept")
}

func TestCloneTakesASpare(t *testing.T) {
	c := connect(t, busybox.project(t).With("SANDBOX_MCP_POOL=1"))
	c.sh(t, "echo system >/etc/mark; mkdir sub; cd sub; echo work >work; export KEPT=yes")
	eventually(t, "a spare", func() bool { return c.call(t, "status", nil).Pool.Ready == 1 })
	marks, _ := filepath.Glob(filepath.Join(c.home.Dir, "state", "sandboxes", "*", "spare"))
	equal(t, "spares", len(marks), 1)
	c.cloneTo(t, "default", "copy", false)
	c.cli(t, "stop", "copy")
	equal(t, "the clone", c.shIn(t, "copy", "echo $(cat /etc/mark work) $KEPT"), "system work yes")
	_, err := os.Stat(filepath.Join(filepath.Dir(marks[0]), "data"))
	testkit.Check(t, err) // the spare's folder is the clone's
	_, err = os.Stat(marks[0])
	equal(t, "the spare's mark has gone", os.IsNotExist(err), true)
}

func TestCloneChoosesItsShellAmongItsOwnFiles(t *testing.T) {
	c := connect(t, host.project(t))
	c.sh(t, "rm -f /bin/bash /usr/bin/bash /usr/local/bin/bash")
	c.cloneTo(t, "default", "copy", false)
	equal(t, "the shell", c.shIn(t, "copy", "echo ${BASH_VERSION:-sh}"), "sh")
}

// A destroy changes the record and then removes the system volume, so a kill between the two leaves that.
func TestADestroyThatWasCutShortLeavesNoSystem(t *testing.T) {
	c := connect(t, prunableHome(t))
	cutShort := func() (system string) {
		c.sh(t, "echo old >/etc/old; echo kept >kept")
		c.cli(t, "stop", "default")
		volumes, _ := filepath.Glob(filepath.Join(c.home.Dir, "state", "sandboxes", "*", "system"))
		equal(t, "system volumes", len(volumes), 1)
		aside := filepath.Join(c.home.Dir, "aside")
		testkit.Check(t, os.Rename(volumes[0], aside))
		c.cli(t, "call", "destroy", "sandbox=default")
		testkit.Check(t, os.Rename(aside, volumes[0]))
		return volumes[0]
	}
	cutShort()
	equal(t, "files of the next sandbox", c.sh(t, "cat /etc/old kept 2>/dev/null; true"), "kept")
	system := cutShort()
	connect(t, c.home).call(t, "list_all", nil)
	eventually(t, "a new server to collect the volume", func() bool { return !hostfs.Exists(system) })
}

func TestCopiesMadeDuringSaves(t *testing.T) { copiesDuringSaves(t, host) }

// copiesDuringSaves looks for a copy made between a save's arrival and its record, where the save would be a change.
func copiesDuringSaves(t *testing.T, tier *tier) {
	c := connect(t, tier.project(t))
	c.syncCase(t, "busy", "touch 0")
	var saves sync.WaitGroup
	defer saves.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	saves.Go(func() {
		for i := 1; ctx.Err() == nil; i++ {
			if err := hostfs.WriteFile(c.hostFile(fmt.Sprint("busy/", i%50)), fmt.Append(nil, i)); err != nil {
				t.Error(err)
			}
			time.Sleep(2 * time.Millisecond)
		}
	})
	for i := range 3 {
		cloned, restored := fmt.Sprint("cloned", i), fmt.Sprint("restored", i)
		c.call(t, "clone", args{"source": "default", "target": cloned})
		c.call(t, "snapshot", args{"snapshot_name": restored})
		c.call(t, "restore", args{"snapshot_name": restored, "sandbox": restored, "workspace": true})
		for _, name := range []string{cloned, restored} {
			lacks(t, "the diff of "+name, c.call(t, "diff", args{"sandbox": name}).Text, "busy/")
			c.call(t, "destroy", args{"sandbox": name, "wipe_workspace": true})
		}
	}
}
