package vmtest

import (
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
)

func testExec(t *testing.T, g Guest) {
	res := g.exec(t, wire.ExecRequest{Command: wire.Command{Script: "cat; echo err >&2; (exit 3)"}, Stdin: []byte("in\n")})
	equal(t, "stdout", text(res.Stdout), "in\n")
	equal(t, "stderr", text(res.Stderr), "err\n")
	equal(t, "exit code", res.ExitCode, 3)
	workspace := g.workspace(t)
	equal(t, "directory", res.Cwd, workspace)

	g.Sh(t, "cd /etc; export KEPT=yes")
	res = g.exec(t, wire.ExecRequest{Command: wire.Command{Script: "sleep 1000"}, Timeout: 100 * time.Millisecond})
	equal(t, "timed out", res.TimedOut, true)
	equal(t, "the shell's state", g.Sh(t, "echo $PWD $KEPT; cd "+shell.Quote(workspace)), "/etc yes")
}

func testOtherUser(t *testing.T, g Guest) {
	res := g.exec(t, wire.ExecRequest{Command: wire.Command{Script: "id -u", User: "app"}})
	equal(t, "another user", text(res.Stdout), "1000\n")
}

func testFiles(t *testing.T, g Guest) {
	g.write(t, "new/folder/file", "one\ntwo\n")
	equal(t, "replacements", call(t, g, wire.EditFile, wire.EditRequest{Path: "new/folder/file", Old: "two", New: "2"}), 1)
	g.Sh(t, "echo three >>"+shell.Quote(g.workspace(t))+"/new/folder/file")
	res := call(t, g, wire.ReadFile, wire.ReadRequest{Path: "/workspace/new/folder/file", MaxOutput: maxOutput})
	equal(t, "content", string(res.Content), "one\n2\nthree\n")
}

func testJobs(t *testing.T, g Guest) {
	g.startJob(t, "asker", `echo ready; read name; echo "hello $name"; exec sleep 1000`, "ready")
	equal(t, "running jobs", call(t, g, wire.Jobs, wire.None{}), []string{"asker"})
	call(t, g, wire.Send, wire.SendRequest{Name: "asker", Input: []byte("host\n"), MaxOutput: maxOutput})
	g.awaitOutput(t, "asker", "hello host")
	res := call(t, g, wire.Kill, wire.KillRequest{Name: "asker", Signal: "KILL", Wait: testkit.Patience})
	equal(t, "running after a kill", res.Running, false)

	call(t, g, wire.StartJob, wire.JobRequest{Name: "terminal", TTY: true, Command: wire.Command{Script: "tty"}})
	g.awaitOutput(t, "terminal", "/dev/(pts/|ttys)")
}
