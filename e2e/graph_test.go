package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

type graphStep struct {
	ID        string   `json:"id"`
	Command   string   `json:"command"`
	DependsOn []string `json:"depends_on,omitempty"`
	Timeout   float64  `json:"timeout,omitempty"`
	Outputs   []string `json:"outputs,omitempty"`
}

// graphNode takes its lists as words.
func graphNode(id, after, command, outputs string) graphStep {
	return graphStep{ID: id, Command: command, DependsOn: strings.Fields(after), Outputs: strings.Fields(outputs)}
}

func graphOf(steps ...graphStep) args { return args{"steps": steps} }

type graphResult struct {
	State string
	Steps []struct {
		ID, State, Reason, Stdout string
		Outputs                   []string
	}
}

func (g graphResult) states() (line string) {
	for _, step := range g.Steps {
		line += step.ID + " " + step.State + ", "
	}
	return line + g.State
}

func graphRun(t *testing.T, c *client, steps ...graphStep) graphResult {
	t.Helper()
	return decode[graphResult](t, c.call(t, "run_graph", graphOf(steps...)).Structured)
}

const graphOn = "SANDBOX_MCP_TOOLSETS=core,graph"

// graphDiamond checks what a step starts with, what it passes on, and what comes back.
func graphDiamond(t *testing.T, c *client) {
	c.sh(t, `echo source >given; echo installed >"$HOME/system"; mkdir -p sub; cd sub; export COLOUR=red`)
	g := graphRun(t, c,
		graphNode("join", "left right", `cd ..; dist/tool; cat dist/link left right over; ls stray || echo done >report`, "report"),
		graphNode("build", "", `cat ../given "$HOME/system"; echo $COLOUR; cd ..; mkdir dist; printf '#!/bin/sh\necho tool' >dist/tool; chmod +x dist/tool
			ln -s ../given dist/link; echo first >over; touch stray`, "dist over"),
		graphNode("left", "build", `cd ..; seq 500000 | tee big | tail -1 >left; echo second >over`, "left over big"),
		graphNode("right", "build", `cd ..; cat over >right`, "/workspace/right"))
	if equal(t, "states", g.states(), "join succeeded, build succeeded, left succeeded, right succeeded, succeeded"); t.Failed() {
		t.Fatalf("%+v", g)
	}
	equal(t, "the start", g.Steps[1].Stdout, "source\ninstalled\nred\n")
	equal(t, "the end", g.Steps[0].Stdout, "tool\nsource\n500000\nfirst\nsecond\n")
	equal(t, "the report", c.call(t, "read_file", args{"path": g.Steps[0].Outputs[0]}).Text, "done\n")
	c.sh(t, "seq 500000 | cmp - '"+g.Steps[2].Outputs[0]+"'")
	equal(t, "the workspace", c.sh(t, "cd ..; echo *"), "given sub")
	equal(t, "sandboxes", len(c.states(t)), 1)
}

func TestGraph(t *testing.T) {
	c := connect(t, host.project(t).With(graphOn))
	t.Run("diamond", func(t *testing.T) { graphDiamond(t, c) })
	t.Run("failures", func(t *testing.T) {
		g := graphRun(t, c,
			graphNode("bad", "", "echo why >log; exit 3", "log absent"), graphNode("child", "bad", "true", ""), graphNode("grandchild", "child good", "true", ""),
			graphNode("good", "", "echo 1 >same", "same"), graphNode("rival", "", "echo 2 >same", "same"), graphNode("torn", "good rival", "true", ""),
			graphNode("idle", "", "true", "promised"), graphStep{ID: "slow", Command: "sleep 600", Timeout: 0.1})
		equal(t, "states", g.states(), "bad failed, child skipped, grandchild skipped, good succeeded, rival succeeded, torn failed, idle failed, slow failed, failed")
		for i, want := range []string{"exit code 3", "bad failed", "bad failed", "^$", "^$", "good and rival both made .*same", "promised.*did not make it", "timeout"} {
			matches(t, g.Steps[i].Reason, want)
		}
		equal(t, "the failed step's log", c.sh(t, "cat "+g.Steps[0].Outputs[0]), "why")
	})
	t.Run("output is shared", func(t *testing.T) {
		r := c.call(t, "run_graph", graphOf(graphNode("a", "", "seq 99999", ""), graphNode("b", "", "seq 88888 >&2", ""), graphNode("c", "", "echo whole", "")))
		matches(t, r.Text, "\n99999\n", "\n88888\n", "\nwhole\n", "bytes omitted \\.\\.\\.")
		equal(t, "within max_output", len(r.Text) < 31000, true)
	})
	t.Run("refusals", func(t *testing.T) {
		node := func(id, after string) graphStep { return graphNode(id, after, "true", "") }
		for want, steps := range map[string]any{
			"cycle: b -> c -> d -> b;":              []graphStep{node("a", "b"), node("b", "c"), node("c", "d"), node("d", "b")},
			"cycle: a -> a;":                        []graphStep{node("a", "a")},
			`"a" depends on "z"`:                    []graphStep{node("a", "z")},
			`two steps have the id "a"`:             []graphStep{node("a", ""), node("a", "")},
			"names a folder":                        []graphStep{node("../a", "")},
			"from 1 to 256 steps, and this has 257": make([]graphStep, 257),
			"item 1 of `steps`.*\"needs\"":          `[{"id": "a", "command": "true", "needs": []}]`,
			"array of objects":                      args{},
		} {
			c.refuses(t, "run_graph", args{"steps": steps}, want)
		}
	})
}

func TestGraphHasItsSandboxsNetwork(t *testing.T) {
	w := newWorld(t)
	c := connect(t, w.project(t, host, "[network]\nallow = ['allowed.test']\n[profiles.closed.network]\nallow = []").With(graphOn))
	c.sh(t, "true")
	step := graphNode("fetch", "", get+"https://allowed.test", "")
	equal(t, "states", graphRun(t, c, step).states(), "fetch succeeded, succeeded")
	matches(t, c.call(t, "run_graph", args{"steps": []graphStep{step}, "sandbox": "closed"}).Text, "fetch failed")
}

func TestGraphLeavesNoClone(t *testing.T) {
	home := newHome(t, testkit.Options{Config: host.settings(t, hostImage)}).With(graphOn, "SANDBOX_MCP_POOL=0", "SANDBOX_MCP_MAX_RUNS=3")
	dashboard, _ := httpServe(t, home)
	shown := func() graphResult {
		return decode[struct{ Shown graphResult }](t, dashboard.expect(t, http.StatusOK, "GET /v1/views/graphs", "")).Shown
	}
	steps := []graphStep{graphNode("last", "0", "true", "")}
	for i := range 4 {
		steps = append(steps, graphNode(fmt.Sprint(i), "", "sleep 600", ""))
	}
	underWay := func() {
		eventually(t, "three steps", func() bool { return strings.Count(shown().states(), "running,") == 3 })
		equal(t, "keepers", len(home.Keepers()), 4)
	}
	ended := func(state string) {
		eventually(t, "the clones' end", func() bool { return len(home.Keepers()) == 1 && shown().State == state })
		equal(t, "steps that are "+state, strings.Count(shown().states(), state+","), len(steps))
	}

	c := connect(t, home)
	c.sh(t, "true")
	cancel := c.beginCancellable(t, "run_graph", graphOf(steps...))
	underWay()
	cancel()
	ended("cancelled")

	hasty := connect(t, home.With("SANDBOX_MCP_REPLY_WITHIN=1s"))
	job := hasty.call(t, "run_graph", graphOf(steps...)).Job
	underWay()
	matches(t, hasty.call(t, "logs", args{"name": job}).Output, `\d running`)
	hasty.call(t, "kill", args{"name": job})
	ended("cancelled")
	matches(t, hasty.awaitJob(t, job).Output, "Graph cancelled")

	defer c.beginCancellable(t, "run_graph", graphOf(steps...))()
	underWay()
	c.Kill()
	ended("interrupted")
}
