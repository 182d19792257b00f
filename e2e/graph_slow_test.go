//go:build slow

package e2e

import (
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestSlowGraphOnOtherTiers(t *testing.T) {
	on(t, []*tier{vm, ordinary, busybox}, func(t *testing.T, tier *tier) { graphDiamond(t, connect(t, tier.project(t).With(graphOn))) })
	t.Run("process", func(t *testing.T) {
		graphDiamond(t, connect(t, newHome(t, testkit.Options{Config: "isolation = 'process'"}).With(graphOn)))
	})
	t.Run("restored from a snapshot", func(t *testing.T) {
		c := connect(t, host.project(t).With(graphOn))
		c.sh(t, "touch /opt/kept /opt/dropped")
		c.call(t, "snapshot", args{"snapshot_name": "base"})
		c.call(t, "restore", args{"snapshot_name": "base"})
		c.sh(t, "rm /opt/dropped")
		equal(t, "files", graphRun(t, c, graphNode("look", "", "ls /opt/kept /opt/dropped", "")).Steps[0].Stdout, "/opt/kept\n")
		graphDiamond(t, c)
	})
}
