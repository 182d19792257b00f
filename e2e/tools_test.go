package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestTools(t *testing.T) {
	steps{
		{"exec", toolExec},
		{"python", toolPython},
		{"env", toolEnv},
		{"logs", toolLogs},
		{"send", toolSend},
		{"terminal", toolTerminal},
		{"kill", toolKill},
		{"history", toolHistory},
		{"stats and health", toolStats},
		{"a normal Linux", guestIsNormal},
	}.run(t, host, ordinary, vm)
}

func toolExec(t *testing.T, c *client) {
	r := c.exec(t, "cd /tmp")
	equal(t, "cwd", r.Cwd, "/tmp")
	equal(t, "has duration_ms", r.DurationMS != nil, true)
	ran(t, c.call(t, "exec", args{"command": "pwd", "workdir": "/etc"}), 0, "/etc\n")
	equal(t, "directory after a workdir", c.sh(t, "pwd"), "/tmp")
	ran(t, c.call(t, "exec", args{"command": "wc -c", "stdin": strings.Repeat("x", 1<<20)}), 0, "1048576\n")
	ran(t, c.call(t, "exec", args{"command": "echo unread", "stdin": strings.Repeat("x", 1<<20)}), 0, "unread\n")
	ran(t, c.call(t, "exec", args{"command": "id -un", "user": "nobody"}), 0, "nobody\n")
	ran(t, c.exec(t, "no-such-program"), 127, "")
	c.refuses(t, "exec", args{"command": "true", "user": "stranger"}, "stranger")
	c.refuses(t, "exec", args{"command": "true", "sandbox": "../Up"}, "(?i)name")
}

func toolPython(t *testing.T, c *client) {
	ran(t, c.call(t, "python", args{"code": "x = 'it\\'s $HOME'\nprint(x)"}), 0, "it's $HOME\n")
	r := c.call(t, "python", args{"code": "print(x)"})
	ran(t, r, 1, "")
	matches(t, r.Stderr, "NameError")
	ran(t, c.call(t, "python", args{"timeout": 40, "code": `
import multiprocessing
def child():
    print("spawned")
if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=child).start()
`}), 0, "spawned\n")
	equal(t, "timed_out", c.call(t, "python", args{"code": "import time; time.sleep(600)", "timeout": 1}).TimedOut, true)
}

func toolEnv(t *testing.T, c *client) {
	const value = "it's\n$(two) lines"
	c.call(t, "env", args{"action": "set", "key": "BY_TOOL", "value": value})
	equal(t, "in a command", c.sh(t, `export BY_SHELL=1; echo "$BY_TOOL"`), value)
	variables := c.call(t, "env", nil).Variables
	equal(t, "listed", []string{variables["BY_TOOL"], variables["BY_SHELL"]}, []string{value, "1"})
	matches(t, c.awaitJob(t, c.call(t, "bg", args{"command": "echo job$BY_SHELL"}).Name).Output, "job1")

	c.call(t, "env", args{"action": "unset", "key": "BY_TOOL"})
	equal(t, "after unset", c.sh(t, "echo ${BY_TOOL-unset}"), "unset")
	c.refuses(t, "env", args{"action": "set", "key": "a b", "value": "c"}, "a b")
}

func toolLogs(t *testing.T, c *client) {
	c.call(t, "bg", args{"name": "counter", "workdir": "/etc", "command": "pwd >&2; seq 60; exit 3"})
	logs := c.awaitJob(t, "counter")
	equal(t, "exit code", logs.Exit(), 3)
	matches(t, logs.Output, "^/etc\n1\n")
	matches(t, c.call(t, "logs", args{"name": "counter"}).Output, "^11\n")
	matches(t, c.call(t, "logs", args{"name": "counter", "tail": 2}).Output, "^59\n60\n?$")
	c.refuses(t, "logs", args{"name": "absent"}, "absent")
	c.refuses(t, "logs", args{"name": "counter", "until": "(", "wait": 1}, "until|regexp|regular expression")
}

func toolSend(t *testing.T, c *client) {
	c.call(t, "bg", args{"name": "reader", "command": `read line; echo "got $line"; cat`})
	c.call(t, "send", args{"name": "reader", "input": "one\n"})
	c.awaitOutput(t, "reader", "got one")
	c.call(t, "send", args{"name": "reader", "input": "two\n", "eof": true})
	logs := c.awaitJob(t, "reader")
	matches(t, logs.Output, "got one\ntwo")
	equal(t, "exit code", logs.Exit(), 0)
}

func toolTerminal(t *testing.T, c *client) {
	c.call(t, "bg", args{"name": "terminal", "tty": true, "command": "[ -t 0 ] && echo ready >/dev/tty && exec cat"})
	c.awaitOutput(t, "terminal", "ready")
	c.call(t, "send", args{"name": "terminal", "input": "\x03"})
	equal(t, "exit code after Ctrl-C", c.awaitJob(t, "terminal").Exit(), 130)
}

func toolKill(t *testing.T, c *client) {
	for _, test := range []struct {
		kill args
		exit int
	}{
		{args{"name": "victim"}, 143},
		{args{"name": "victim", "signal": "KILL"}, 137},
	} {
		start := args{"name": "victim", "command": "sleep 600 & echo $! >child; echo ready; wait"}
		pid := c.call(t, "bg", start).PID
		c.awaitOutput(t, "victim", "ready")
		c.sh(t, fmt.Sprint("kill -0 ", pid))
		c.refuses(t, "bg", start, "victim")
		equal(t, "exit code", c.call(t, "kill", test.kill).Exit(), test.exit)
		c.await(t, gone("child"))
	}
}

func toolHistory(t *testing.T, c *client) {
	c.exec(t, "echo first")
	c.exec(t, "(exit 5)")
	equal(t, "entries", c.call(t, "history", args{"limit": 2}).Entries,
		[]testkit.PastCommand{{Command: "echo first"}, {Command: "(exit 5)", ExitCode: 5}})
}

func toolStats(t *testing.T, c *client) {
	const written = 4 << 20
	before := c.call(t, "stats", nil)
	c.sh(t, fmt.Sprintf("head -c %d /dev/urandom >big; sync big; for i in 1 2 3; do sleep 600 & done", written))
	eventually(t, "stats to show the file and the processes", func() bool {
		now := c.call(t, "stats", nil)
		return now.DiskUsed >= before.DiskUsed+written/2 && now.Processes >= before.Processes+3 && now.MemoryUsed > 0 && now.CPUSeconds > 0
	})
	sandboxes := c.call(t, "health", nil).Sandboxes
	if len(sandboxes) != 1 || sandboxes[0].Name != "default" || !sandboxes[0].Alive {
		t.Errorf("health lists %+v", sandboxes)
	}
}

func guestIsNormal(t *testing.T, c *client) {
	c.sh(t, `[ -c /dev/null ] && [ -c /dev/urandom ] && [ -k /tmp ] && cat <(true) && getent hosts localhost "$(uname -n)"`)
	c.sh(t, "(sh -c 'echo $$ >orphan' &)")
	c.await(t, gone("orphan"))
}
