package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sandbox-mcp/internal/testkit"
)

type args = testkit.Args

type toolCall struct {
	tool string
	args args
}

// client is an MCP client whose calls end the test when they go wrong.
type client struct {
	*testkit.Client
	home *testkit.Home
}

// connect starts a server that lasts until the test ends.
func connect(t *testing.T, home *testkit.Home) *client {
	t.Helper()
	return connectAs(t, testkit.Dialer{}, home)
}

func connectAs(t *testing.T, dialer testkit.Dialer, home *testkit.Home) *client {
	t.Helper()
	c, err := dialer.Connect(home.Command())
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, c.Close()) })
	return &client{c, home}
}

// connectWith connects to a new project of the tier, whose settings end with tables.
func connectWith(t *testing.T, tier *tier, tables string) *client {
	t.Helper()
	home, err := tier.project(t).WithTables(tables)
	testkit.Check(t, err)
	return connect(t, home)
}

// patient connects to a server that answers a call only when its work is done.
func patient(t *testing.T, home *testkit.Home) *client {
	t.Helper()
	return connect(t, home.With("SANDBOX_MCP_REPLY_WITHIN=10m"))
}

func (c *client) try(ctx context.Context, tool string, a args) (*testkit.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
	defer cancel()
	return c.Call(ctx, tool, a)
}

// begin starts a call that must succeed, and returns a function that waits for it.
func (c *client) begin(t *testing.T, tool string, a args) (wait func() *testkit.Result) {
	var r *testkit.Result
	done := make(chan error, 1)
	go func() {
		var err error
		r, err = testkit.Succeeded(c.try(t.Context(), tool, a))
		done <- err
	}()
	return func() *testkit.Result {
		t.Helper()
		testkit.Check(t, <-done)
		return r
	}
}

// beginCancellable starts a call whose result does not matter, and returns a function that cancels it.
func (c *client) beginCancellable(t *testing.T, tool string, a args) (cancel func()) {
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _, _ = c.try(ctx, tool, a) }()
	return cancel
}

// call calls a tool that must succeed.
func (c *client) call(t *testing.T, tool string, a args) *testkit.Result {
	t.Helper()
	return c.begin(t, tool, a)()
}

// refuses calls a tool that must fail with a text that matches all the patterns.
func (c *client) refuses(t *testing.T, tool string, a args, patterns ...string) {
	t.Helper()
	r, err := c.try(t.Context(), tool, a)
	testkit.Check(t, err)
	if !r.IsError {
		t.Fatalf("want an error, but %v", r)
	}
	matches(t, r.Text, patterns...)
}

// exec runs a command in the default sandbox.
func (c *client) exec(t *testing.T, command string) *testkit.Result {
	t.Helper()
	return c.call(t, "exec", args{"command": command})
}

// sh runs a command that must exit 0, and returns its output without the last newline.
func (c *client) sh(t *testing.T, command string) string {
	t.Helper()
	return stdoutOf(t, command, c.exec(t, command))
}

// execIn is exec for any sandbox.
func (c *client) execIn(t *testing.T, sandbox, command string) *testkit.Result {
	t.Helper()
	return c.call(t, "exec", args{"sandbox": sandbox, "command": command})
}

// shIn is sh for any sandbox.
func (c *client) shIn(t *testing.T, sandbox, command string) string {
	t.Helper()
	return stdoutOf(t, command, c.execIn(t, sandbox, command))
}

func stdoutOf(t *testing.T, command string, r *testkit.Result) string {
	t.Helper()
	if r.Exit() != 0 {
		t.Fatalf("%.200q: %v", command, r)
	}
	return strings.TrimSuffix(r.Stdout, "\n")
}

// fails runs a command that must not exit 0.
func (c *client) fails(t *testing.T, command string) *testkit.Result {
	t.Helper()
	r := c.exec(t, command)
	if r.Exit() <= 0 {
		t.Fatalf("want %.200q to fail, but %v", command, r)
	}
	return r
}

// needs skips the test if the default sandbox lacks a program.
func (c *client) needs(t *testing.T, program string) {
	t.Helper()
	if c.exec(t, "command -v "+program).Exit() != 0 {
		testkit.Check(t, fmt.Errorf("%w the program %s in its system folders", testkit.ErrMissing, program))
	}
}

// cli runs a command line that must succeed, and returns its output.
func (c *client) cli(t *testing.T, words ...string) string {
	t.Helper()
	output, err := c.home.Run(words...)
	testkit.Check(t, err)
	return output
}

// await repeats a command until it exits 0.
func (c *client) await(t *testing.T, command string) {
	t.Helper()
	eventually(t, command, func() bool { return c.exec(t, command).Exit() == 0 })
}

// awaitJob returns the logs of a job once it has ended.
func (c *client) awaitJob(t *testing.T, name string) (logs *testkit.Result) {
	t.Helper()
	eventually(t, "the end of job "+name, func() bool {
		logs = c.call(t, "logs", args{"name": name, "tail": 0})
		return !logs.Running
	})
	return logs
}

// awaitOutput waits for a job to print something that matches pattern.
func (c *client) awaitOutput(t *testing.T, name, pattern string) {
	t.Helper()
	matches(t, c.call(t, "logs", args{"name": name, "until": pattern, "wait": 40}).Output, pattern)
}

// states returns the state of each sandbox in list_all.
func (c *client) states(t *testing.T) map[string]string {
	t.Helper()
	states := map[string]string{}
	for _, sandbox := range c.call(t, "list_all", nil).Sandboxes {
		states[sandbox.Name] = sandbox.State
	}
	return states
}

// keeper returns the home's only keeper.
func (c *client) keeper(t *testing.T) testkit.Process {
	t.Helper()
	var keepers []testkit.Process
	eventually(t, "exactly one keeper", func() bool {
		keepers = c.home.Keepers()
		return len(keepers) == 1
	})
	return keepers[0]
}

// memoryCap is the most that a server or a keeper may ever have held.
const memoryCap = 400 << 20

// hostProcesses returns the server and the keepers.
func (c *client) hostProcesses() []testkit.Process {
	return append(c.home.Keepers(), testkit.Process{PID: c.Process.Pid})
}

func (c *client) withinMemory(t *testing.T) {
	t.Helper()
	heldAtMost(t, memoryCap, c.hostProcesses()...)
}

func heldAtMost(t *testing.T, memory int64, processes ...testkit.Process) {
	t.Helper()
	for _, p := range processes {
		if u, err := p.Usage(); err == nil && u.PeakMemory > memory { // a keeper may have ended since
			t.Errorf("process %d %q has held %d MiB", p.PID, p.Args, u.PeakMemory>>20)
		}
	}
}

// mustRun runs a program of the host, and returns all that it printed.
func mustRun(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	said, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, said)
	}
	return string(said)
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testkit.Check(t, err)
	return string(text)
}

// writeText writes a file of the host, and makes its folder.
func writeText(t *testing.T, path, text string) {
	t.Helper()
	testkit.Check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

func decode[T any, Text ~string | ~[]byte](t *testing.T, text Text) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.500q", err, text)
	}
	return value
}

// untilExists is a shell command that waits for a file.
func untilExists(path string) string { return "until [ -e " + path + " ]; do sleep 0.05; done" }

// gone is a shell command that succeeds once the process whose PID is in a file has been reaped.
func gone(pidFile string) string {
	return fmt.Sprintf(`[ -s %[1]s ] && [ ! -e "/proc/$(cat %[1]s)" ]`, pidFile)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	testkit.Check(t, testkit.Poll(func() error {
		if holds() {
			return nil
		}
		return fmt.Errorf("still waiting for %s", what)
	}))
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// ran checks the exit code and the standard output of a command.
func ran(t *testing.T, r *testkit.Result, exit int, stdout string) {
	t.Helper()
	if r.Exit() != exit || r.Stdout != stdout {
		t.Errorf("want exit code %d and output %.200q, but %v", exit, stdout, r)
	}
}

func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("want a match for %q in %.2000q", pattern, text)
		}
	}
}

func lacks(t *testing.T, what, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%s holds %q: %.2000q", what, part, text)
		}
	}
}

// noted checks that the notes match the patterns, and that the text has them too.
func noted(t *testing.T, r *testkit.Result, patterns ...string) {
	t.Helper()
	matches(t, strings.Join(r.Notes, "\n"), patterns...)
	for _, note := range r.Notes {
		matches(t, r.Text, regexp.QuoteMeta(note))
	}
}
