package e2e

import (
	"strings"
	"sync"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestOneSlowCallTooMany(t *testing.T) {
	const limit = 64
	c := connect(t, host.project(t).With("SANDBOX_MCP_MAX_RUNS=1", "SANDBOX_MCP_REPLY_WITHIN=200ms"))
	endless := args{"code": "sleep 600", "timeout": 0}
	var calls sync.WaitGroup
	for range limit - 1 {
		calls.Go(func() {
			if _, err := testkit.Succeeded(c.try(t.Context(), "run", endless)); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	last := c.call(t, "run", endless).Job

	refused, err := c.try(t.Context(), "run", endless)
	testkit.Check(t, err)
	matches(t, refused.Text, "was stopped", "64 earlier calls", "`kill`")
	if !refused.IsError || strings.Contains(refused.Text, "It is still running") {
		t.Errorf("the call passes for a job: %v", refused)
	}
	eventually(t, "the end of a job", func() bool {
		r, err := c.try(t.Context(), "kill", args{"name": last})
		return err == nil && !r.IsError && !r.Running
	})
	matches(t, c.call(t, "run", endless).Job, "^host-task-")
}
