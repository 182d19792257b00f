//go:build slow

package e2e

import (
	"fmt"
	"os/exec"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestSlowGraphOnOtherTiers(t *testing.T) {
	t.Run("a VM's jobs come along", func(t *testing.T) {
		c := connect(t, vm.project(t).With(graphOn))
		pid := c.call(t, "bg", args{"command": "exec sleep 600"}).PID
		equal(t, "states", graphRun(t, c, graphNode("look", "", fmt.Sprintf("kill -0 %d", pid), "")).states(), "look succeeded, succeeded")
		graphDiamond(t, c)
	})
	on(t, []*tier{ordinary, busybox}, func(t *testing.T, tier *tier) { graphDiamond(t, connect(t, tier.project(t).With(graphOn))) })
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

func TestSlowGraphOnTheDashboard(t *testing.T) {
	testkit.Check(t, testkit.Need("chromium"))
	chromium, _ := exec.LookPath("chromium")
	node, home := httpScripts(t), host.project(t)
	agent, _ := httpServe(t, home.With(graphOn))
	t.Setenv("DASHBOARD_TEST", httpEncode(t, args{"chromium": chromium, "api": agent.url, "token": agent.key, "link": uiLink(t, uiStart(t, home, false).stdout)}))
	t.Log(node(t, "graphs.mjs"))
}
