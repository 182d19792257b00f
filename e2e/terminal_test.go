package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/testkit"
)

// terminalPane is a person's terminal: bash in a tmux of its own, with the program on its PATH.
type terminalPane struct {
	t      *testing.T
	socket string
	env    []string
}

func openTerminal(t *testing.T, home *testkit.Home) *terminalPane {
	testkit.Check(t, testkit.Need("tmux", "bash"))
	program := home.Command()
	p := &terminalPane{t, filepath.Join(home.Project, "tmux"), append(program.Env,
		"PATH="+filepath.Dir(program.Path)+":"+os.Getenv("PATH"), "PS1=host> ", "LANG=C.UTF-8",
		"HISTFILE=/dev/null")} // or the shell writes to the home while that is being removed
	p.tmux("-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "50", "-c", home.Project, "bash", "--norc")
	t.Cleanup(func() { p.tmux("kill-server") })
	p.shows(`host>`)
	return p
}

func (p *terminalPane) tmux(words ...string) string {
	p.t.Helper()
	cmd := exec.Command("tmux", slices.Concat([]string{"-S", p.socket}, words)...)
	cmd.Env = p.env
	said, err := cmd.CombinedOutput()
	if err != nil {
		p.t.Fatalf("%v: %v: %s", cmd, err, said)
	}
	return string(said)
}

func (p *terminalPane) enter(line string) {
	p.tmux("send-keys", "-l", line)
	p.tmux("send-keys", "Enter")
}

// shows waits until the screen, without the space at its end, matches pattern.
func (p *terminalPane) shows(pattern string) {
	p.t.Helper()
	testkit.Check(p.t, testkit.Poll(func() error {
		if screen := strings.TrimSpace(p.tmux("capture-pane", "-p")); !regexp.MustCompile(pattern).MatchString(screen) {
			return fmt.Errorf("want a match for %q on the screen:\n%s", pattern, screen)
		}
		return nil
	}))
}

func TestShellHasARealTerminal(t *testing.T) { terminalShell(t, host) }

func terminalShell(t *testing.T, tier *tier) {
	c := connect(t, tier.project(t))
	c.sh(t, "mkdir sub; cd sub; export FROM_AGENT=yes")
	p := openTerminal(t, c.home)
	p.enter(`before=$(stty -g); sandbox-mcp shell; echo "status $?"; [ "$(stty -g)" = "$before" ] && echo as-$((0))`)
	p.shows(`[#$]$`)
	p.enter(`echo "$(hostname) $PWD $FROM_AGENT $TERM $(tty) $(stty size)"`)
	p.shows(`default /workspace/sub yes xterm-256color /dev/pts/\d+ 50 100`)

	p.enter(`sh -c 'echo waiting-$((1)); until [ "$(stty size)" = "40 90" ]; do sleep 0.05; done'; echo resized-$?`)
	p.shows(`waiting-1`)
	p.tmux("resize-window", "-x", "90", "-y", "40")
	p.shows(`resized-0`)

	p.enter(`sh -c 'echo sleeping-$((1)); exec sleep 1000'`)
	p.shows(`sleeping-1`)
	p.tmux("send-keys", "C-z")
	p.shows(`Stopped`)
	p.enter(`kill -KILL %1; sh -c 'echo sleeping-$((2)); exec sleep 1000'`)
	p.shows(`sleeping-2`)
	p.tmux("send-keys", "C-c")
	p.shows(`(?s)\^C.*[#$]$`)

	p.enter(`printf '\033]2;%s\007title-sent\n' "$(hostname)"; cd /; exit 3`)
	p.shows(`(?s)\ntitle-sent.*status 3\nas-0`)
	lacks(t, "the terminal's title", p.tmux("display-message", "-p", "#{pane_title}"), "default")
	equal(t, "the agent's directory", c.sh(t, "pwd"), "/workspace/sub")

	p.enter(`clear; sandbox-mcp exec -t -- 'stty size; echo $$ >/tmp/pid; exec sleep 1000'`)
	p.shows(`^40 90`)
	c.await(t, "[ -s /tmp/pid ]")
	p.tmux("respawn-pane", "-k", "cat") // the window closes
	c.await(t, gone("/tmp/pid"))
}

func TestProgressOnATerminal(t *testing.T) {
	image, err := busyboxImage()
	testkit.Check(t, err)
	home, _ := setupHome(t, false)
	p := openTerminal(t, home)
	log := filepath.Join(home.Project, "log")
	p.tmux("pipe-pane", "cat >"+log)
	p.enter("clear; sandbox-mcp image pull " + image)
	p.shows(`^Stored .*\nhost>$`) // the bar has gone
	bar := regexp.MustCompile(`\r\x1b\[K\[#{20}\] .* MB`)
	eventually(t, "a full bar in the terminal's log", func() bool { return bar.MatchString(readText(t, log)) })
}

func TestCompletionInBash(t *testing.T) {
	home, run := setupHome(t, false)
	run("exec", "-s", "builder", "--", "true")
	for line, want := range map[string]string{
		"exec -s ":                   "builder\trunning",
		"stop ":                      "builder\trunning",
		"setup cl":                   "claude-code\nclaude-desktop",
		"call ":                      "\nread_file\t",
		"call logs name=web ":        "^tail=",
		"call logs sandbox=":         "sandbox=builder",
		"call env action=":           "action=list\naction=set\naction=unset",
		"call reset wipe_workspace=": "=true\n.*=false",
	} {
		matches(t, run(append([]string{"__complete"}, strings.Split(line, " ")...)...), want)
	}
	const library = "/usr/share/bash-completion/bash_completion"
	if !hostfs.Exists(library) {
		testkit.Check(t, fmt.Errorf("%w the package bash-completion", testkit.ErrMissing))
	}
	p := openTerminal(t, home)
	p.enter("source " + library + "; source <(sandbox-mcp completion bash); clear")
	p.shows(`^host>$`)
	p.tmux("send-keys", "sandbox-mcp cal", "Tab", "read_f", "Tab", "sand", "Tab", "b", "Tab")
	p.shows(`sandbox-mcp call read_file sandbox=builder$`)
}
