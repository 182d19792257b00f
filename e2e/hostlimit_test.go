package e2e

import (
	"fmt"
	"sync"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestHostLimitOnSandboxes(t *testing.T) {
	c := connect(t, host.project(t).With("SANDBOX_MCP_MAX_SANDBOXES=3", "SANDBOX_MCP_POOL=1"))
	c.call(t, "bg", args{"sandbox": "job", "command": "sleep 600"})
	c.execIn(t, "recent", "true")
	c.execIn(t, "old", "echo kept >file")
	c.execIn(t, "recent", "true")

	noted(t, c.call(t, "expose", args{"port": freePort(t)}), `"old", idle for longest, was stopped`)
	equal(t, "states", c.states(t), map[string]string{"job": "running", "recent": "running", "old": "stopped", "default": "running"})
	ran(t, c.execIn(t, "old", "cat file"), 0, "kept\n")
	equal(t, "the one idle since", c.states(t)["recent"], "stopped")
	c.spawn(t, args{"name": "kid"})

	project, err := c.home.NewProject()
	testkit.Check(t, err)
	connect(t, project).refuses(t, "create", args{"sandbox": "more"}, `runs 3 sandboxes.*max_sandboxes\) is 3`)
	c.refuses(t, "spawn", nil, "max_sandboxes")
	c.refuses(t, "clone", args{"source": "job", "target": "copy"}, "max_sandboxes")
	c.refuses(t, "run", args{"code": "true"}, "max_sandboxes")
	c.call(t, "destroy_child", args{"name": "kid"})
	ran(t, c.call(t, "run", args{"code": "echo room"}), 0, "room\n")
}

func TestHostLimitHoldsForTwoServersAtOnce(t *testing.T) {
	home := host.project(t).With("SANDBOX_MCP_MAX_SANDBOXES=2")
	servers := []*client{connect(t, home), connect(t, home)}
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			_, _ = servers[i%2].try(t.Context(), "bg", args{"sandbox": fmt.Sprint("s", i), "command": "sleep 600"}) // most are refused
		})
	}
	all.Wait()
	eventually(t, "two keepers", func() bool { return len(home.Keepers()) == 2 })
}

func TestHostLimitOnMemoryCountsWhatIsUsed(t *testing.T) {
	c := connect(t, host.project(t).With("SANDBOX_MCP_MAX_TOTAL_MEMORY=200M"))
	for _, name := range []string{"idle", "default"} { // each with a ceiling of 512M
		c.call(t, "create", args{"sandbox": name})
	}
	const fill = `python3 -c 'import time; held = b"x" * (220 << 20); print("full"); time.sleep(600)'`
	c.call(t, "bg", args{"name": "hog", "command": fill})
	c.awaitOutput(t, "hog", "full")
	c.refuses(t, "create", args{"sandbox": "more"}, `use 2\d\dM of memory`, `max_total_memory\) is 200M`)
	equal(t, "states", c.states(t), map[string]string{"idle": "running", "default": "running"})

	c.call(t, "kill", args{"name": "hog"})
	c.sh(t, fill+" >log 2>&1 & until grep -q full log; do sleep 0.05; done")
	c.call(t, "create", args{"sandbox": "more"})
	equal(t, "the sandbox that held the memory", c.states(t)["default"], "stopped")
}
