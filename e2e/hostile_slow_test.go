//go:build slow

package e2e

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

func TestSlowAnAgentThatFloods(t *testing.T) {
	hostileTour(t, map[string]map[string]string{
		"balloon": {"env": "over 200000 values", "snapshot": "over 200000 values"},
		"huge":    {"exec": "over the limit", "env": "over the limit", "read_file": "over 200000 values"},
		"chatter": {"exec": "over 64 notes"},
		"endless": {"download": "cut off", "snapshot": "more than the setting `disk`"},
		"streams": {"exec": "stopped during this call"},
		"pings":   {"exec": "stopped during this call"},
	})
}

// Each of these waits out a patience of half a minute, so they do it together.
func TestSlowAnAgentThatStalls(t *testing.T) {
	c := connect(t, hostileHome(t, "SANDBOX_MCP_REPLY_WITHIN=300ms"))
	patient := connect(t, c.home.With("SANDBOX_MCP_REPLY_WITHIN=5m"))
	var all sync.WaitGroup
	run := func(name string, test func(*testing.T, string)) {
		patient.call(t, "create", args{"sandbox": name})
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	for _, name := range []string{"silent", "deaf", "halfway"} {
		run(name, func(t *testing.T, name string) {
			c := connect(t, c.home)
			for _, call := range hostileCalls(name) {
				if call.tool != "snapshot" && call.tool != "clone" { // they hold the name, as below
					c.survives(t, call)
				}
			}
			c.survives(t, toolCall{"exec", args{"sandbox": name, "command": "true", "stdin": strings.Repeat("x", 8<<20)}})
			c.unharmed(t)
			if name != "silent" { // calls that were never read would start the sandbox again
				testkit.Check(t, c.Close())
			}
			patient.call(t, "destroy", args{"sandbox": name})
		})
	}
	run("trickle", func(t *testing.T, name string) {
		job := c.call(t, "snapshot", args{"sandbox": name, "snapshot_name": "never"}).Job
		c.cli(t, "stop", name)
		matches(t, c.awaitJob(t, job).Text, "stopped during this call|connection was lost")
	})
	all.Go(func() { t.Run("idle", hostileGoesIdle) })
	all.Wait()
	c.unharmed(t)
	testkit.Check(t, testkit.AwaitEnd(c.home.Keepers()))
}

// hostileGoesIdle shows that a call that was given up does not count as use for ever.
func hostileGoesIdle(t *testing.T) {
	c := connect(t, hostileHome(t, "SANDBOX_MCP_IDLE_TTL=5s"))
	for _, name := range []string{"silent", "halfway"} {
		c.call(t, "create", args{"sandbox": name})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		if r, err := c.try(ctx, "snapshot", args{"sandbox": name, "snapshot_name": "never"}); err == nil {
			t.Errorf("want no answer, but %v", r)
		}
		cancel()
	}
	testkit.Check(t, c.Close())
	testkit.Check(t, testkit.AwaitEnd(c.home.Keepers()))
}
