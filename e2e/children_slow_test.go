//go:build slow

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestSlowChildrenOfAVM(t *testing.T) {
	c := connectWith(t, vm, childrenRoomy)
	childrenControl(t, c)
	equal(t, "isolation", c.spawn(t, nil).Isolation, "vm")
	runMakesArtifacts(t, c)
	c.call(t, "clone", args{"source": "default", "target": "other"})
	ran(t, c.execIn(t, "other", "sandbox-ctl ping; sandbox-ctl --json list"), 0, "ok (parent: other)\n{\"children\":[]}\n")
	c.call(t, "clone", args{"source": "default", "target": "copy"})
	ran(t, c.execIn(t, "copy", "ls /usr/local/bin/sandbox-ctl || ls /run/sandbox-ctl.sock"), 2, "")
}

func TestSlowChildrenBudgets(t *testing.T) {
	for seed := range uint64(3) {
		t.Run("", func(t *testing.T) { childrenCheckModel(t, seed+100, 12) })
	}
}

// The ceilings add up to over 100G, so this passes only if the limit counts what is used.
func TestSlowHostLimitAllowsACrowd(t *testing.T) {
	const vms, containers = 20, 200
	var profiles strings.Builder
	for i := range containers {
		fmt.Fprintf(&profiles, "[profiles.container-%d]\nisolation = 'container'\nimage = 'host'\n", i)
	}
	home, err := vm.project(t).With("SANDBOX_MCP_MAX_TOTAL_MEMORY=6G").WithTables(profiles.String())
	testkit.Check(t, err)
	c := connect(t, home)
	for i := range vms {
		c.call(t, "create", args{"sandbox": fmt.Sprint("vm-", i)})
	}
	for i := range containers {
		c.call(t, "create", args{"sandbox": fmt.Sprint("container-", i)})
	}
	equal(t, "running sandboxes", len(c.call(t, "status", nil).Sandboxes), vms+containers)
}
