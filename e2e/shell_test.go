package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestShell(t *testing.T) {
	steps{
		{"commands", shellCommands},
		{"damage", shellSurvivesDamage},
		{"what carries over", shellCarriesOver},
		{"a function's changes", shellKeepsAFunctionsChanges},
		{"background child", shellLeavesChildrenRunning},
		{"timeout", shellTimeout},
		{"text", shellText},
		{"parallel calls", shellParallelCalls},
		{"flood", shellFlood},
	}.run(t, allTiers...)
}

func shellCommands(t *testing.T, c *client) {
	for _, test := range []struct {
		name, command string
		exit          int
		stdout        string
	}{
		{"heredoc", "cat <<'EOF'\nit's $HOME\nEOF", 0, "it's $HOME\n"},
		{"comment", "echo a # it's", 0, "a\n"},
		{"ampersand", "echo a; true &", 0, "a\n"},
		{"no newline", "printf a", 0, "a"},
		{"200 KB", "(long=" + strings.Repeat("x", 200_000) + "; echo ${#long})", 0, "200000\n"},
		{"not rewritten", `printf %s '!! a && b & $x \n ` + "`\t\r\"'", 0, `!! a && b & $x \n ` + "`\t\r\""},
		{"open quote", `echo "open`, 2, ""},
		{"open if", "if true; then", 2, ""},
		{"strict", "set -eu; echo a; false; echo b", 1, "a\n"},
		{"strict in a function", "set -e; f() { false; echo b; }; f", 1, ""},
		{"redirected", "exec >/dev/null; echo a", 0, ""},
		{"empty input", "cat", 0, ""},
		{"prompt", "read answer", 1, ""},
		{"pager", "echo a | more", 0, "a\n"},
		{"no terminal", "[ -t 0 ] || [ -t 1 ] || (exec </dev/tty) 2>/dev/null || echo none", 0, "none\n"},
		{"/dev/stdout", "echo a; echo b >/dev/stdout; echo c", 0, "a\nb\nc\n"},
	} {
		t.Run(test.name, func(t *testing.T) {
			ran(t, c.exec(t, test.command), test.exit, test.stdout)
			ran(t, c.exec(t, "false; echo next$UNSET"), 0, "next\n")
		})
	}
	equal(t, "stderr", c.exec(t, "echo a >&2; echo b >/dev/stderr; echo c").Stderr, "a\nb\n")
}

// Its call looks like a program's, and as in a Python environment it may remove itself.
func shellKeepsAFunctionsChanges(t *testing.T, c *client) {
	ran(t, c.exec(t, `leave() { cd /; export LEFT=yes; unset -f leave; }`), 0, "")
	equal(t, "directory", c.exec(t, "leave").Cwd, "/")
	c.exec(t, "kill -9 $$")
	ran(t, c.exec(t, "echo $LEFT"), 0, "yes\n")
	ran(t, c.exec(t, `cd "${WORKSPACE:-/workspace}"`), 0, "")
}

func shellSurvivesDamage(t *testing.T, c *client) {
	const anyExit = -1
	const state = `/bin/sh -c 'echo "$(pwd) $KEPT"'`
	for i, test := range []struct {
		command string
		exit    int
	}{
		{"exit 7", 7},
		{"exec sh -c 'exit 3'", 3},
		{"kill -9 $$", 137},
		{"kill -STOP $$", 0},
		{"trap 'echo bye >&2' EXIT; set -x", 0},
		{"eval() { :; }; ulimit -v 9000", anyExit},
		{"trap '' EXIT; exit 5", 5},
		{"set -n", anyExit},
		{"ulimit -n 4", anyExit},
		{"exec <&- >&- 2>&- 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-", anyExit},
		{"IFS=e; set -Cf", 0},
		{"break; continue; return", anyExit},
		{"printf() { :; }; read() { :; }; exit 4", 4},
	} {
		t.Run(test.command, func(t *testing.T) {
			c.sh(t, fmt.Sprintf(`cd /tmp; export KEPT="it's %d"`, i))
			r := c.exec(t, test.command)
			if test.exit != anyExit {
				ran(t, r, test.exit, "")
			}
			ran(t, c.exec(t, state), 0, fmt.Sprintf("/tmp it's %d\n", i))
		})
	}
	c.exec(t, "cd /etc; export KEPT='at exit'; exit 7")
	ran(t, c.exec(t, state), 0, "/etc at exit\n")
}

func shellCarriesOver(t *testing.T, c *client) {
	c.sh(t, "mkdir again; cd again")
	c.sh(t, "rmdir /workspace/again; mkdir /workspace/again; echo new >/workspace/again/file")
	equal(t, "a file in the directory that was made again", c.sh(t, "cat file"), "new")

	c.sh(t, `greet() { echo hello; }; [ -z "$BASH" ] || set -Eeuo pipefail`)
	equal(t, "a function from before strict mode", c.sh(t, "false; greet"), "hello")
}

func shellLeavesChildrenRunning(t *testing.T, c *client) {
	ran(t, c.exec(t, "("+untilExists("speak")+"; echo late && echo late >&2 && touch spoke) & echo first"), 0, "first\n")
	r := c.call(t, "exec", args{"command": "touch speak; " + untilExists("spoke") + "; echo second", "timeout": 30})
	ran(t, r, 0, "second\n")
	equal(t, "stderr", r.Stderr, "")
}

func shellTimeout(t *testing.T, c *client) {
	c.sh(t, "mkdir slow; cd slow; export KEPT=yes; sleep 600 & echo $! >older")
	r := c.call(t, "exec", args{"timeout": 2, "command": `echo so far
		(setsid sh -c 'trap "" TERM HUP INT; echo $$ >daemon; exec sleep 600' >/dev/null 2>&1 &)
		sh -c 'trap "" TERM HUP INT; echo $$ >child; exec sleep 600'`})
	ran(t, r, 124, "so far\n")
	equal(t, "timed_out", r.TimedOut, true)
	c.await(t, gone("daemon")+" && "+gone("child"))
	equal(t, "state", c.sh(t, `kill "$(cat older)" && echo "$PWD $KEPT"`), "/workspace/slow yes")
}

func shellText(t *testing.T, c *client) {
	r := c.exec(t, `printf 'a\377b\000c'`)
	matches(t, r.Stdout, `^a\x{FFFD}b[^\x00]?c$`)
	noted(t, r, "(?i)replaced|UTF-8")

	// Three paddings put a cut at each byte of a three-byte character.
	for _, pad := range []string{"", "a", "aa"} {
		r := c.exec(t, fmt.Sprintf(`printf '%[1]s'; yes €€€€€€€€€€ | head -n 2000 | tr -d '\n'; printf '%[1]s'`, pad))
		matches(t, r.Stdout, `^a*€+\s*`+cutMarker+`\s*€+a*$`)
	}
}

func shellParallelCalls(t *testing.T, c *client) {
	const calls = 6
	c.sh(t, "mkdir meet; cd meet; export KEPT=yes")
	var waits []func() *testkit.Result
	for i := range calls {
		// No call can end before all have begun.
		waits = append(waits, c.begin(t, "exec", args{"command": fmt.Sprintf(
			`echo %[1]d; touch %[1]d; %s; echo "%[1]d $PWD $KEPT"`, i, untilExists("all"))}))
	}
	c.await(t, fmt.Sprintf(`[ "$(ls | wc -l)" = %d ] && touch all`, calls))
	for i, wait := range waits {
		ran(t, wait(), 0, fmt.Sprintf("%[1]d\n%[1]d /workspace/meet yes\n", i))
	}
}

// The flood has an end, so that a fault cannot fill the host.
func shellFlood(t *testing.T, c *client) {
	const flood = 256 << 20
	used := func() int64 {
		stats := c.call(t, "stats", nil)
		keeper, err := c.keeper(t).PSS()
		testkit.Check(t, err)
		return stats.DiskUsed + stats.MemoryUsed + keeper
	}
	before := used()
	c.call(t, "bg", args{"name": "flood", "command": fmt.Sprintf("yes %s | head -c %d; echo end", strings.Repeat("y", 255), flood)})
	matches(t, c.awaitJob(t, "flood").Output, `y\nend\n?$`)
	if grown := used() - before; grown > flood/2 {
		t.Errorf("%d bytes of output took %d bytes of disk and memory", flood, grown)
	}
}
