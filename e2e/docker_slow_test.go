//go:build slow

package e2e

import (
	"fmt"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// TestSlowDocker repeats on an engine what other tests show on the container tier.
func TestSlowDocker(t *testing.T) {
	home, engine := dockerHome(t, debianImage)
	testkit.Check(t, home.Warm())
	inNewProject := func(name string, test func(*testing.T, *testkit.Home)) {
		t.Run(name, func(t *testing.T) {
			project, err := home.NewProject()
			testkit.Check(t, err)
			t.Cleanup(func() { testkit.Check(t, project.Stop()) })
			test(t, project)
		})
	}
	inNewProject("tools", func(t *testing.T, home *testkit.Home) {
		c := connect(t, home.With("HOST_SECRET=canary"))
		for _, step := range (steps{
			{"commands", shellCommands}, {"timeout", shellTimeout}, {"terminal", toolTerminal}, {"a normal Linux", guestIsNormal},
			{"files", filesOverwrite}, {"ports", portsEveryLoopback},
			{"confined", boundaryConfined}, {"refusals", boundaryRefusals}, {"signals to the agent", boundarySignals},
		}) {
			c.sh(t, "cd /workspace")
			t.Run(step.name, func(t *testing.T) { step.test(t, c) })
		}
	})
	inNewProject("doctor", func(t *testing.T, home *testkit.Home) {
		report, err := home.Run("doctor") // which fails unless all is held
		testkit.Check(t, err)
		matches(t, report, "isolation docker", "held +cannot exceed its limit of memory")
	})
	inNewProject("limits", func(t *testing.T, home *testkit.Home) { limitsRun(t, connect(t, home.With(limitsSettings...))) })
	t.Run("network", func(t *testing.T) {
		w, tier := newWorld(t), &tier{isolation: "docker", image: debianImage, home: home}
		tier.once.Do(func() {})
		o := online{connect(t, w.project(t, tier, fmt.Sprintf(networkSettings, w.Port))), w, tier}
		networkPolicy(t, o)
		secretBound(t, o)
	})
	inNewProject("snapshots", func(t *testing.T, home *testkit.Home) {
		c := connect(t, home)
		c.furnish(t)
		c.call(t, "snapshot", args{"snapshot_name": "saved"})
		c.call(t, "restore", args{"snapshot_name": "saved", "sandbox": "restored", "workspace": true})
		ran(t, c.execIn(t, "restored", "cat index.html; tool"), 0, "page\ninstalled\n")
		c.call(t, "clone", args{"source": "default", "target": "copy"})
		ran(t, c.execIn(t, "copy", "cd /workspace; cat index.html; tool; rm index.html"), 0, "page\ninstalled\n")
		c.call(t, "pause", nil)
		c.call(t, "resume", nil)
		equal(t, "the source's file", c.sh(t, "cat /workspace/index.html"), "page")
	})
	inNewProject("pruned volumes", func(t *testing.T, home *testkit.Home) {
		c := connect(t, home)
		c.sh(t, "true")
		c.cli(t, "stop", "--all")
		volumes, err := engine.Volumes()
		testkit.Check(t, err)
		for _, volume := range volumes {
			testkit.Check(t, engine.RemoveVolume(volume))
		}
		c.refuses(t, "exec", args{"command": "true"}, "not on this engine", "wipe_workspace")
		c.call(t, "reset", args{"wipe_workspace": true})
		c.sh(t, "true") // on an image that was unpacked again
	})
}
