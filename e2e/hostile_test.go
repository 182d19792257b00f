package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"sandbox-mcp/internal/testkit"
)

var hostileAgent = sync.OnceValues(func() ([]byte, error) {
	return testkit.GuestProgram(runtime.GOARCH, "build", "sandbox-mcp/e2e/internal/liar")
})

// hostileHome returns a home whose containers have e2e/internal/liar for an agent.
func hostileHome(t *testing.T, env ...string) *testkit.Home {
	t.Helper()
	liar, err := hostileAgent()
	testkit.Check(t, err)
	home, err := newHome(t, testkit.Options{Config: testkit.Settings("container", "host") + `disk = "256M"`}).With(env...).WithAgent(liar)
	testkit.Check(t, err)
	testkit.Check(t, os.Mkdir(filepath.Join(home.Project, "sub"), 0o700))
	for _, dir := range []string{home.Dir, home.Project, filepath.Join(home.Project, "sub")} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, "canary"), []byte("alive"), 0o600))
	}
	return home
}

// hostileCalls has a call for each thing that a tool asks of an agent.
func hostileCalls(sandbox string) []toolCall {
	calls := []toolCall{
		{"exec", args{"command": "ls"}},
		{"env", args{}},
		{"bg", args{"command": "true"}},
		{"logs", args{"name": "job"}},
		{"send", args{"name": "job"}},
		{"kill", args{"name": "job"}},
		{"write_file", args{"path": "a", "content": "b"}},
		{"read_file", args{"path": "a"}},
		{"edit_file", args{"path": "a", "old": "b", "new": "c"}},
		{"stats", args{}},
		{"install", args{"packages": "a"}},
		{"expose", args{"port": 48123}},
		{"download", args{"sandbox_path": "/workspace", "local_path": "from-" + sandbox, "overwrite": true}},
		{"upload", args{"local_path": "sub"}},
		{"diff", args{}},
		{"apply", args{}},
		{"snapshot", args{"snapshot_name": sandbox}},
		{"pause", args{}},
		{"resume", args{}},
	}
	for _, call := range calls {
		call.args["sandbox"] = sandbox
	}
	return append(calls, toolCall{"clone", args{"source": sandbox, "target": "copy-of-" + sandbox}}, toolCall{"health", nil})
}

// survives makes a call that may fail, but must be answered briefly and without a panic.
func (c *client) survives(t *testing.T, call toolCall) *testkit.Result {
	t.Helper()
	r, err := c.try(t.Context(), call.tool, call.args)
	testkit.Check(t, err)
	lacks(t, call.tool, r.Text, "met a fault", "internal error", "unknown argument")
	if size := len(r.Text) + len(r.Structured); size > 200<<10 {
		t.Errorf("%s returned %d bytes", call.tool, size)
	}
	return r
}

// unharmed checks the server's and the keepers' memory, their logs, and the host's files.
func (c *client) unharmed(t *testing.T) {
	t.Helper()
	c.withinMemory(t)
	canaries := 0
	testkit.Check(t, filepath.WalkDir(c.home.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "canary" && entry.Name() != "keeper.log" {
			return nil // the trash may be going
		}
		content, _ := os.ReadFile(path)
		if entry.Name() == "keeper.log" {
			lacks(t, path, string(content), "panic", "fatal error")
		} else if canaries++; string(content) != "alive" {
			t.Errorf("%s holds %q", path, content)
		}
		return nil
	}))
	equal(t, "canaries", canaries, 3)
}

// hostileTour makes every call of each sandbox, and checks the answers that show the liar was heard.
func hostileTour(t *testing.T, expected map[string]map[string]string) *client {
	c := connect(t, hostileHome(t))
	for sandbox, patterns := range expected {
		t.Run(sandbox, func(t *testing.T) {
			for _, call := range hostileCalls(sandbox) {
				matches(t, c.survives(t, call).Text, patterns[call.tool])
			}
			c.unharmed(t)
			c.call(t, "destroy", args{"sandbox": sandbox})
			c.survives(t, toolCall{"destroy", args{"sandbox": "copy-of-" + sandbox}})
		})
	}
	return c
}

func TestAnAgentThatLies(t *testing.T) {
	c := hostileTour(t, map[string]map[string]string{
		"empty":   {"logs": "ended when its sandbox stopped"},
		"absurd":  {"exec": "still running", "read_file": "no pixels"},
		"digits":  {"exec": "read the reply to exec"},
		"noise":   {"stats": "read the reply to stats"},
		"retry":   {"exec": "broke the protocol"},
		"failing": {"exec": `^\?`},
		"escape":  {"download": "could lead out of its folder"},
	})
	if history := c.call(t, "history", args{"sandbox": "retry"}).Text; strings.Count(history, "] ls") != 1 {
		t.Errorf("a command that the agent said it had not read should be logged once, but: %s", history)
	}
}
