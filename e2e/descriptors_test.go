package e2e

import (
	"io"
	"os"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

func TestACallersDescriptorsStayOutside(t *testing.T) {
	on(t, drivers, func(t *testing.T, tier *tier) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		cmd := tier.project(t).Command("exec", "--", "sh", "-c", "(echo leaked >&9) 2>/dev/null; true")
		cmd.ExtraFiles = []*os.File{9 - 3: w}
		mustRun(t, cmd)
		w.Close()
		_ = r.SetReadDeadline(time.Now().Add(testkit.Patience)) // a pipe takes one
		got, err := io.ReadAll(r)
		equal(t, "what the command wrote to its caller's pipe", string(got), "")
		if err != nil {
			t.Errorf("the running sandbox holds its caller's pipe open: %v", err)
		}
	})
}
