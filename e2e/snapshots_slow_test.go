//go:build slow

package e2e

import (
	"testing"

	"sandbox-mcp/internal/testkit"
)

// The sandbox "boxed" is a container, and the others are VMs.
func TestSlowSnapshotsAndBuildsInVMs(t *testing.T) {
	c := patient(t, newHome(t, testkit.Options{Config: vm.settings(t, busyboxImage)}))
	inContainer := func(command string) *testkit.Result {
		return c.execIn(t, "boxed", command)
	}
	c.sh(t, snapshotChanges+"; echo work >work; export SAVED=vm")
	want := c.sh(t, snapshotListing)
	c.call(t, "snapshot", args{"snapshot_name": "from-vm"})
	c.call(t, "restore", args{"snapshot_name": "from-vm", "sandbox": "boxed", "workspace": true})
	ran(t, inContainer(snapshotListing+"; cat work; echo $SAVED"), 0, want+"\nwork\nvm\n")

	ran(t, inContainer("rm /opt/kept/fifo; echo container >work"), 0, "")
	c.call(t, "snapshot", args{"snapshot_name": "from-container", "sandbox": "boxed"})
	c.call(t, "restore", args{"snapshot_name": "from-container", "workspace": true})
	equal(t, "in the VM", c.sh(t, "test ! -e /opt/kept/fifo && cat /opt/kept/hard work"), "data\ncontainer")

	c.call(t, "restore", args{"snapshot_name": "previous", "workspace": true})
	equal(t, "undone", c.sh(t, snapshotListing+"; cat work"), want+"\nwork")

	c.call(t, "build_image", buildArgs(t, "FROM BASE\nRUN rm -r /root && mkdir /root && grep -c ' /workspace ' /proc/mounts >/root/mounted; true"))
	equal(t, "built", c.inBuilt(t, "cat /root/mounted"), "0")

	// Space that the guest frees returns to the host.
	const size = 32 << 20
	before := c.diskUse(t).Sandboxes
	c.sh(t, "dd if=/dev/urandom of=big bs=1M count=1 && for i in $(seq 40); do cat big; done >/big && sync")
	equal(t, "grown", c.diskUse(t).Sandboxes > before+size, true)
	c.sh(t, "rm /big && sync")
	eventually(t, "the space to return", func() bool { return c.diskUse(t).Sandboxes < before+size/2 })
}
