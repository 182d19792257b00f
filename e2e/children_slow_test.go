//go:build slow

package e2e

import "testing"

func TestSlowChildrenOfAVM(t *testing.T) {
	c := childrenClient(t, vm, childrenRoomy)
	childrenControl(t, c)
	equal(t, "isolation", c.spawn(t, nil).Isolation, "vm")
	runMakesArtifacts(t, c)
}

func TestSlowChildrenBudgets(t *testing.T) {
	for seed := range uint64(4) {
		t.Run("", func(t *testing.T) { childrenCheckModel(t, seed+100, 20) })
	}
}
