package vmtest

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

const maxOutput = 1 << 16

// Guest is a booted machine, whose methods end the test when a call fails.
type Guest struct{ *vm.Guest }

// Boot starts a machine that lasts until the test ends, at most.
func Boot(t *testing.T, driver vm.Driver, spec vm.Spec) Guest {
	t.Helper()
	g, err := vm.Boot(t.Context(), driver, spec, wire.SetupRequest{MaxProcesses: 1024})
	testkit.Check(t, err)
	t.Cleanup(g.Kill)
	return Guest{g}
}

// Sh runs a script that must succeed, and returns its output without the space around it.
func (g Guest) Sh(t *testing.T, script string) string {
	t.Helper()
	res := g.exec(t, wire.ExecRequest{Command: wire.Command{Script: script}})
	if res.ExitCode != 0 {
		t.Fatalf("%s: %+v", script, res)
	}
	return strings.TrimSpace(text(res.Stdout))
}

// workspace returns the name that commands have for /workspace.
func (g Guest) workspace(t *testing.T) string {
	t.Helper()
	return g.Sh(t, `echo "${WORKSPACE:-`+wire.Workspace+`}"`)
}

func (g Guest) exec(t *testing.T, req wire.ExecRequest) wire.ExecResult {
	t.Helper()
	if req.MaxOutput = maxOutput; req.Timeout == 0 {
		req.Timeout = testkit.Patience
	}
	return call(t, g, wire.Exec, req)
}

func (g Guest) write(t *testing.T, path, content string) {
	t.Helper()
	call(t, g, wire.WriteFiles, []wire.File{{Path: path, Content: []byte(content)}})
}

// startJob returns once the job has printed ready.
func (g Guest) startJob(t *testing.T, name, script, ready string) {
	t.Helper()
	call(t, g, wire.StartJob, wire.JobRequest{Name: name, Command: wire.Command{Script: script}})
	g.awaitOutput(t, name, ready)
}

func (g Guest) awaitOutput(t *testing.T, job, want string) {
	t.Helper()
	res := call(t, g, wire.Logs, wire.LogsRequest{Name: job, Until: want, Wait: testkit.Patience, MaxOutput: maxOutput})
	if !regexp.MustCompile(want).MatchString(text(res.Output)) {
		t.Fatalf("job %s has not printed %q: %+v", job, want, res)
	}
}

func text(output clip.Output) string {
	s, _ := output.Text(maxOutput)
	return s
}

func call[Req, Res any](t *testing.T, g Guest, op wire.Op[Req, Res], req Req) Res {
	t.Helper()
	res, err := op.Call(t.Context(), g, req)
	if err != nil {
		t.Fatalf("%s: %v", op, g.Explain(err))
	}
	return res
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
