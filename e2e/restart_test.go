package e2e

import (
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

// furnish gives the default sandbox what must outlast a stop: a file in each
// volume, a directory and a variable.
func (c *client) furnish(t *testing.T) {
	t.Helper()
	c.sh(t, `echo page >index.html && echo 'echo installed' >/usr/local/bin/tool && chmod +x /usr/local/bin/tool &&
		sync index.html /usr/local/bin/tool && cd /etc && export KEPT=yes`)
}

// stillFurnished checks what furnish left, and returns the result for its notes.
func (c *client) stillFurnished(t *testing.T) *testkit.Result {
	t.Helper()
	r := c.exec(t, `cat /workspace/index.html; tool; echo "$PWD $KEPT"`)
	ran(t, r, 0, "page\ninstalled\n/etc yes\n")
	return r
}

func TestSandboxOutlivesAKilledServer(t *testing.T) {
	on(t, drivers, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t))
		c.furnish(t)
		url := c.servePage(t).URL
		c.sh(t, "unexported=too")
		keeper := c.keeper(t)

		c.Kill()
		equal(t, "page with no server", curl(t, url+"?meanwhile"), "page")

		c = connect(t, c.home)
		equal(t, "notes", len(c.stillFurnished(t).Notes), 0)
		equal(t, "keeper", c.keeper(t).PID, keeper.PID)
		equal(t, "shell variable", c.sh(t, "echo $unexported"), "too")
		equal(t, "page", curl(t, url), "page")
		c.awaitOutput(t, "web", "(?s)Serving HTTP.*meanwhile")
	})
}

func TestKilledSandboxRestarts(t *testing.T) {
	on(t, drivers, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t))
		c.furnish(t)
		for depth, victim := range []string{"keeper", "machine"} {
			t.Run(victim, func(t *testing.T) {
				job := "under-" + victim
				c.call(t, "bg", args{"name": job, "command": "sleep 600"})
				tree := c.keeper(t).Tree()
				tree[depth].Kill()
				testkit.Check(t, testkit.AwaitEnd(tree[depth:]))

				r := c.exec(t, "cat /workspace/index.html; tool")
				ran(t, r, 0, "page\ninstalled\n")
				noted(t, r, "restarted", job)
				equal(t, "notes of the next result", len(c.exec(t, "true").Notes), 0)
			})
		}
	})
}

func TestIdleSandbox(t *testing.T) {
	const ttl = 1500 * time.Millisecond
	on(t, drivers, func(t *testing.T, tier *tier) {
		home := tier.project(t).With("SANDBOX_MCP_IDLE_TTL=" + ttl.String())
		stops := func(c *client) {
			t.Helper()
			for _, keeper := range c.home.Keepers() { // none, if this test was held up for long
				testkit.Check(t, testkit.AwaitEnd(keeper.Tree()))
			}
		}
		stays := func(c *client, why string) {
			t.Helper()
			keeper := c.keeper(t)
			time.Sleep(2 * ttl) // nothing to poll for: nothing should happen
			if !keeper.Alive() {
				t.Fatalf("the sandbox stopped although it has a client and %s", why)
			}
		}

		c := connect(t, home)
		c.furnish(t)
		stops(c)
		equal(t, "states", c.states(t), map[string]string{"default": "stopped"})
		c.stillFurnished(t)

		c.call(t, "bg", args{"name": "nap", "command": "sleep 600"})
		stays(c, "a job")
		port := freePort(t)
		url := c.call(t, "expose", args{"port": port}).URL
		c.call(t, "kill", args{"name": "nap"})
		stays(c, "a forward")

		c.call(t, "bg", args{"name": "unattended", "command": "sleep 600"})
		c.call(t, "bg", args{"name": "lasting", "command": "echo started >>/workspace/starts; sleep 600", "restart": true})
		c.await(t, "[ -s /workspace/starts ]")
		c.call(t, "bg", args{"name": "killed", "command": "echo started >>/workspace/killed; sleep 600", "restart": true})
		c.await(t, "[ -s /workspace/killed ]")
		c.call(t, "kill", args{"name": "killed"})
		testkit.Check(t, c.Close())
		stops(c)

		c = connect(t, home)
		noted(t, c.stillFurnished(t), "unattended")
		c.await(t, `[ "$(wc -l </workspace/starts)" = 2 ]`)
		c.startWeb(t, port)
		equal(t, "page through the old forward", curl(t, url), "page")
		equal(t, "starts of the killed job", c.sh(t, "cat /workspace/killed"), "started")
	})
}

func TestPool(t *testing.T) {
	on(t, drivers, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t).With("SANDBOX_MCP_POOL=1"))
		ready := func() bool { return c.call(t, "status", nil).Pool.Ready == 1 }
		eventually(t, "a spare", ready)
		equal(t, "states", c.states(t), map[string]string{})
		spare := c.keeper(t)

		c.furnish(t)
		eventually(t, "another spare", ready)
		c.Kill()
		equal(t, "the keeper that outlives its server", c.keeper(t).PID, spare.PID)
		connect(t, c.home).stillFurnished(t)
	})
}
