//go:build slow

package e2e

import (
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestSlowInstallOnAnImage(t *testing.T) {
	image := served("node", testkit.NodeImage)
	on(t, []*tier{ordinary, vm}, func(t *testing.T, tier *tier) {
		home := newHome(t, testkit.Options{Config: tier.settings(t, image), Ordinary: tier.ordinary})
		testkit.Check(t, home.Warm())
		c := patient(t, home)
		t.Run("apt", func(t *testing.T) { installDebianPackage(t, c) })
		t.Run("npm", func(t *testing.T) { installNodePackage(t, c) })
	})
}
