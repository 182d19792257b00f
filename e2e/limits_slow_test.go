//go:build slow

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// limitsForkBomb is for a VM only.
func limitsForkBomb(t *testing.T, c *client) {
	const refusals = "cat /sys/fs/cgroup/commands/pids.events"
	before := c.sh(t, refusals)
	notes := c.exec(t, "bomb() { bomb | bomb & }; bomb 2>/dev/null").Notes
	eventually(t, "the end of the bomb", func() bool {
		notes = append(notes, c.exec(t, ":").Notes...)
		return strings.Contains(strings.Join(notes, " "), "was killed")
	})
	equal(t, "the next call", c.sh(t, "echo fine | cat"), "fine")
	if after := c.sh(t, refusals); after == before {
		t.Errorf("the kernel refused no process: %s", after)
	}
}

// limitsSpareTheAgent runs late, when the agent has more threads than it started with.
func limitsSpareTheAgent(t *testing.T, c *client) {
	r := c.exec(t, "for i in {1..35}; do sleep 5 & done; wait")
	equal(t, "exit code of 36 processes in 40", r.Exit(), 0)
}

func TestSlowLimitsInAVM(t *testing.T) {
	c := connect(t, vm.project(t).With(limitsSettings...).With("SANDBOX_MCP_MEMORY=256M"))
	matches(t, c.call(t, "status", nil).Text, "memory by virtual hardware")
	own := steps{{"the agent's threads do not count", limitsSpareTheAgent}, {"fork bomb", limitsForkBomb}}
	for _, step := range slices.Concat(limitsSteps[:limitsOfTheKernel], own) {
		t.Run(step.name, func(t *testing.T) { step.test(t, c) })
	}
	t.Run("disk", func(t *testing.T) {
		noted(t, c.fails(t, "fallocate -l 300M big"), "disk is full")
		c.sh(t, "rm big && echo again >again")
	})
	t.Run("QEMU is confined", func(t *testing.T) {
		qemu := c.keeper(t).Tree()[1]
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", qemu.PID))
		testkit.Check(t, err)
		matches(t, string(status), "Name:\tqemu", "Seccomp:\t2", "NoNewPrivs:\t1")
		matches(t, strings.Join(qemu.Args, " "), "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny")
		equal(t, "kinds of virtio device: disk, console, entropy, balloon",
			c.sh(t, "cat /sys/bus/virtio/devices/*/device | sort -u | xargs"), "0x0002 0x0003 0x0004 0x0005")
		equal(t, "PCI and USB devices", c.sh(t, "ls /sys/bus/pci/devices/* /sys/bus/usb/devices/* 2>/dev/null | wc -l"), "0")
	})
}

// limitsDelegate starts the server as an ordinary user, alone in a cgroup that it owns, as systemd's Delegate=yes does.
const limitsDelegate = `set -e
echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/delegated /workspace/home
chown -R nobody /sys/fs/cgroup/delegated /workspace/home
echo $$ >/sys/fs/cgroup/delegated/cgroup.procs
exec setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/workspace/home SANDBOX_MCP_ISOLATION=container \
	SANDBOX_MCP_POOL=0 SANDBOX_MCP_REPLY_WITHIN=5m "$@" /workspace/sandbox-mcp`

// TestSlowCgroupV2 runs the program inside one of its own VMs, whose kernel has cgroups v2.
func TestSlowCgroupV2(t *testing.T) {
	home := vm.project(t).With("SANDBOX_MCP_MEMORY=1G")
	outer := connect(t, home)
	path, err := testkit.Binary()
	testkit.Check(t, err)
	program, err := os.ReadFile(filepath.Clean(path))
	testkit.Check(t, err)
	_, err = home.Feed(string(program), "exec", "--", "sh", "-c", "cat >sandbox-mcp && chmod 755 sandbox-mcp")
	testkit.Check(t, err)
	server, err := testkit.Connect(home.Command(append([]string{"exec", "--", "sh", "-c", limitsDelegate, "sh"}, limitsSettings...)...))
	testkit.Check(t, err)
	defer server.Close()
	inner := &client{server, home}
	_, err = testkit.Succeeded(server.Call(t.Context(), "exec", args{"command": "true"}))
	testkit.Check(t, err)

	const groups = "/sys/fs/cgroup/delegated/sandbox-mcp-*"
	matches(t, inner.call(t, "status", nil).Text, "cpus by cgroup, memory by cgroup, disk by watchdog, max_processes by cgroup")
	equal(t, "the cgroup's limits", outer.sh(t, "(cd "+groups+" && cat cpu.max memory.max pids.max)"), "100000 100000\n134217728\n104")
	for _, step := range limitsSteps[:limitsOfTheKernel] {
		t.Run(step.name, func(t *testing.T) { step.test(t, inner) })
	}
	matches(t, outer.sh(t, "cat "+groups+"/memory.events"), `oom_kill [1-9]`)

	outer.sh(t, `kill -9 "$(echo `+groups+` | cut -d- -f3)"`) // the name holds the keeper's id
	outer.await(t, "! ls -d "+groups)
}
