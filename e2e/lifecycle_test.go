package e2e

import (
	"fmt"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestResetAndDestroy(t *testing.T) {
	const survivors = "for f in /workspace/index.html /usr/local/bin/tool; do [ ! -e $f ] || basename $f; done"
	on(t, []*tier{host, ordinary, vm}, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t))
		for _, test := range []struct {
			tool string
			wipe bool
			left string
		}{
			{"reset", false, "index.html"},
			{"reset", true, ""},
			{"destroy", false, "index.html"},
			{"destroy", true, ""},
		} {
			c.furnish(t)
			equal(t, "states", c.states(t), map[string]string{"default": "running"})
			processes := c.keeper(t).Tree()
			c.call(t, test.tool, args{"sandbox": "default", "wipe_workspace": test.wipe})
			if test.tool == "destroy" {
				testkit.Check(t, testkit.AwaitEnd(processes))
				equal(t, "state", c.states(t)["default"], map[bool]string{false: "workspace"}[test.wipe])
			}
			equal(t, fmt.Sprintf("files after %+v", test), c.sh(t, survivors+"; cd /workspace"), test.left)
		}
	})
}

func TestSandboxesAreSeparate(t *testing.T) {
	c := connect(t, host.project(t))
	c.furnish(t)
	const look = "ls /workspace; command -v tool; echo $PWD$KEPT"
	ran(t, c.execIn(t, "other", look), 0, "/workspace\n")
	ran(t, connect(t, host.project(t)).exec(t, look), 0, "/workspace\n")
	equal(t, "states", c.states(t), map[string]string{"default": "running", "other": "running"})
}

func TestShapes(t *testing.T) {
	c := connect(t, vm.project(t))
	shape := func(sandbox string, wantCPUs, wantMB int) {
		t.Helper()
		var cpus, kB int
		r := c.execIn(t, sandbox, "nproc; grep MemTotal /proc/meminfo")
		_, err := fmt.Sscanf(r.Stdout, "%d\nMemTotal: %d", &cpus, &kB)
		// The kernel keeps some memory for itself.
		if mb := kB >> 10; err != nil || cpus != wantCPUs || mb > wantMB || mb < wantMB-100 {
			t.Errorf("want %d CPUs and %d MB in %s, but %v", wantCPUs, wantMB, sandbox, r)
		}
	}

	shape("small", 1, 256)
	boxed := c.call(t, "create", args{"sandbox": "boxed"})
	equal(t, "by profile", []string{boxed.Name, boxed.Isolation, boxed.Driver}, []string{"boxed", "container", "container"})
	c.refuses(t, "create", args{"sandbox": "weaker", "isolation": "container"}, "(?i)isolation")

	c.furnish(t)
	shape("default", 2, 512)
	c.call(t, "create", args{"sandbox": "default", "cpus": 1, "memory": "384M"})
	shape("default", 1, 384)
	c.stillFurnished(t)
}
