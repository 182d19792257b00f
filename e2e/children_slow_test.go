//go:build slow

package e2e

import "testing"

func TestSlowChildrenOfAVM(t *testing.T) {
	c := childrenClient(t, vm, childrenRoomy)
	childrenControl(t, c)
	equal(t, "isolation", c.spawn(t, nil).Isolation, "vm")
	runMakesArtifacts(t, c)
	c.call(t, "clone", args{"source": "default", "target": "other"})
	ran(t, c.inChild(t, "other", "sandbox-ctl ping; sandbox-ctl --json list"), 0, "ok (parent: other)\n{\"children\":[]}\n")
	c.call(t, "clone", args{"source": "default", "target": "copy"})
	ran(t, c.inChild(t, "copy", "ls /usr/local/bin/sandbox-ctl || ls /run/sandbox-ctl.sock"), 2, "")
}

func TestSlowChildrenBudgets(t *testing.T) {
	for seed := range uint64(3) {
		t.Run("", func(t *testing.T) { childrenCheckModel(t, seed+100, 12) })
	}
}
