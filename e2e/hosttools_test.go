package e2e

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"sandbox-mcp/internal/testkit"
)

func hostToolsHome(t *testing.T) *testkit.Home {
	return host.project(t).With("SANDBOX_MCP_TOOLSETS=core,host", "CLIENT_TOKEN=of-the-client")
}

func hostArgv(words ...string) args { return args{"argv": words} }

// hostAllow answers yes at a terminal, and returns what that showed.
func hostAllow(t *testing.T, home *testkit.Home, pattern string) (string, error) {
	t.Helper()
	cmd := home.Command("allow", "command", pattern)
	cmd.SysProcAttr = nil
	terminal, err := pty.Start(cmd)
	testkit.Check(t, err)
	defer terminal.Close()
	_, err = terminal.WriteString("y\n")
	screen, _ := io.ReadAll(terminal) // a terminal ends with an error
	return string(screen), errors.Join(err, cmd.Wait())
}

func TestHostExecWithStandingApprovals(t *testing.T) {
	home := hostToolsHome(t)
	c := connect(t, home)
	for _, pattern := range []string{"cat ...", "env", "sh job.sh"} {
		screen, err := hostAllow(t, home, pattern)
		testkit.Check(t, err)
		matches(t, screen, `Command: /\S+/`+pattern, "outside every sandbox")
	}
	write := func(path, content string) { c.call(t, "host_file_write", args{"path": path, "content": content}) }
	in := func(name string) string { return filepath.Join(home.Project, name) }
	write("a b", "one\n")
	write("sub/id_rsa", "key")

	t.Run("only what matches", func(t *testing.T) {
		ran(t, c.call(t, "host_exec", hostArgv("cat", "a b", "./a b")), 0, "one\none\n")
		ran(t, c.call(t, "host_exec", hostArgv("cat", "absent")), 1, "")
		for _, arg := range []string{"-n", "a b; touch made", "../config.toml", "sub/id_rsa"} {
			c.refuses(t, "host_exec", hostArgv("cat", arg), "no approved command", "allow command")
		}
		c.refuses(t, "host_exec", args{"argv": []string{"env"}, "workdir": "sub"}, "allow command 'cd /.*/sub && ")
		c.refuses(t, "host_exec", args{"argv": "cat a"}, "array of strings")
		c.refuses(t, "host_exec", hostArgv("cat a"), "each argument apart")
		c.refuses(t, "host_exec", args{"argv": []string{}}, "empty")
		matches(t, c.call(t, "list_host_access", nil).Text, `/cat \.\.\.\n`, home.Project)
	})
	t.Run("never a program that the agent can write", func(t *testing.T) {
		testkit.Check(t, os.WriteFile(in("cat"), []byte("#!/bin/sh\necho planted"), 0o700))
		planted := connect(t, home.With("PATH=.:"+home.Project+":"+os.Getenv("PATH")))
		ran(t, planted.call(t, "host_exec", hostArgv("cat", "a b")), 0, "one\n")
		planted.refuses(t, "host_exec", hostArgv("./cat"), "each time")
		lacks(t, "environment", planted.call(t, "host_exec", hostArgv("env")).Stdout, "of-the-client", "PATH=.", ":"+home.Project)
		screen, err := hostAllow(t, home, "./cat")
		equal(t, "refused", err != nil, true)
		matches(t, screen, "can replace")
	})
	t.Run("output", func(t *testing.T) {
		_, err := home.Feed("hunter2-hunter2", "secret", "set", "PASSWORD")
		testkit.Check(t, err)
		testkit.Check(t, os.WriteFile(in("job.sh"), []byte("echo hunter2-hunter2; seq 100000"), 0o600))
		r := c.call(t, "host_exec", hostArgv("sh", "job.sh"))
		matches(t, r.Stdout, "PASSWORD", "bytes omitted", "100000\n$")
		c.refuses(t, "host_exec", hostArgv("echo", "hunter2-hunter2"))
		lacks(t, "result and log", r.Text+c.cli(t, "audit"), "hunter2")
	})
	t.Run("nothing is left", func(t *testing.T) {
		write("job.sh", "sleep 600 & echo $! >pid.new; mv pid.new pid; wait")
		for _, end := range []func(*client, func()){func(_ *client, cancel func()) { cancel() }, func(c *client, _ func()) { c.Kill() }} {
			other, pid := connect(t, home), []byte(nil)
			cancel := other.beginCancellable(t, "host_exec", hostArgv("sh", "job.sh"))
			eventually(t, "the start", func() bool { pid, _ = os.ReadFile(in("pid")); return pid != nil })
			testkit.Check(t, os.Remove(in("pid")))
			sleeps := func() bool {
				line, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline")
				return strings.HasPrefix(string(line), "sleep")
			}
			eventually(t, "the child", sleeps)
			end(other, cancel)
			eventually(t, "the child's end", func() bool { return !sleeps() })
			cancel()
		}
		r := c.call(t, "host_exec", args{"argv": []string{"sh", "job.sh"}, "timeout": 0.1})
		equal(t, "timed out", r.TimedOut && r.Exit() == 124, true)
	})
	t.Run("audited, and revoked", func(t *testing.T) {
		c.cli(t, "allow", "--revoke", "command", "cat ...")
		c.refuses(t, "host_exec", hostArgv("cat", "a b"), "no approved command")
		matches(t, c.cli(t, "audit"), `run /\S+/cat 'a b' .*allowed by the approval`, "run cat -n.*failed", `command /\S+/cat \.\.\..*revoked`)
	})
}

func TestHostExecAsksAPerson(t *testing.T) {
	for _, protocol := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(protocol, func(t *testing.T) {
			p, home := &person{}, hostToolsHome(t)
			c := connectAs(t, testkit.Dialer{Protocol: protocol, Elicit: p.elicit}, home)
			asked := func(next string, count int, patterns ...string) {
				t.Helper()
				prompts := p.expect(next)
				equal(t, "prompts", len(prompts), count)
				matches(t, strings.Join(prompts, "\n"), patterns...)
			}
			c.refuses(t, "host_exec", hostArgv("touch", "made"), "did not allow")
			asked("once", 1, `\n/\S+/touch made\n`)
			equal(t, "entries", c.call(t, "host_file_list", nil).Text, home.Project+" has 0 entries.")
			for range 2 {
				ran(t, c.call(t, "host_exec", hostArgv("echo", "$HOME;", "a\u202e\n")), 0, "$HOME; a\u202e\n\n")
			}
			asked("always", 2, `/echo '\$HOME;' \$"a\\u202e\\n"\n`)
			for range 2 {
				ran(t, c.call(t, "host_exec", hostArgv("echo", "*")), 0, "*\n")
			}
			asked("", 1)
			c.refuses(t, "host_exec", hostArgv("echo", "other"), "did not allow")
			asked("always", 1)

			testkit.Check(t, os.WriteFile(filepath.Join(home.Project, "own"), []byte("#!/bin/sh\necho own"), 0o700))
			for range 2 {
				ran(t, c.call(t, "host_exec", hostArgv("./own")), 0, "own\n")
			}
			asked("", 2, "only this once")
		})
	}
}

func TestHostFileTools(t *testing.T) {
	home := hostToolsHome(t)
	c := connect(t, home)
	script, outside := filepath.Join(home.Project, "run.sh"), filepath.Join(t.TempDir(), "outside")
	testkit.Check(t, errors.Join(
		os.WriteFile(script, []byte("1\r\n2\r\n3\r\n"), 0o750), os.WriteFile(outside, []byte("theirs"), 0o600),
		os.Symlink(outside, filepath.Join(home.Project, "link")), os.WriteFile(filepath.Join(home.Project, ".env"), []byte("A=b"), 0o600),
		os.Mkdir(filepath.Join(home.Project, ".ssh"), 0o700)))
	read := func(path string) string { return c.call(t, "host_file_read", args{"path": path}).Text }

	equal(t, "lines", c.call(t, "host_file_read", args{"path": "run.sh", "offset": 1, "limit": 1}).Text, "2\r\n")
	c.call(t, "host_file_write", args{"path": "run.sh", "content": "bmV3", "encoding": "base64"})
	c.call(t, "host_file_write", args{"path": "new/empty", "content": ""})
	info, err := os.Stat(script)
	testkit.Check(t, err)
	equal(t, "mode", info.Mode(), 0o750)
	equal(t, "content", read("run.sh"), "new")
	listing := c.call(t, "host_file_list", nil).Text
	matches(t, listing, "has 4 entries", `file +3 .*"run.sh"`, `directory .*"new"`, `link .*"link" -> `)
	lacks(t, "listing", listing, ".ssh")

	for path, want := range map[string]string{outside: "outside the project", "link": "outside the project", ".ssh/id": "denied list", "new": "not a regular file"} {
		c.refuses(t, "host_file_read", args{"path": path}, want)
		c.refuses(t, "host_file_write", args{"path": path, "content": "x"}, want)
	}
	c.refuses(t, "host_file_read", args{"path": ".env"}, "looks like a secret", "allow path")
	c.refuses(t, "host_file_write", args{"path": ".git/hooks/pre-commit", "content": "x"}, "run code")
	c.refuses(t, "host_file_list", args{"path": filepath.Dir(outside)}, "outside the project")

	matches(t, c.cli(t, "undo"), "removed .*new/empty")
	matches(t, c.cli(t, "undo"), "restored .*run.sh")
	equal(t, "content", read("run.sh"), "1\r\n2\r\n3\r\n")
	matches(t, c.cli(t, "audit"), "write /.*/run.sh", "read /.*/run.sh", "list /", `read \.env.*failed`)

	p := &person{answer: "once"}
	c = connectAs(t, testkit.Dialer{Elicit: p.elicit}, home)
	equal(t, "contents", read("link")+read(".env"), "theirsA=b")
	equal(t, "prompts", len(p.expect("")), 2)
}
