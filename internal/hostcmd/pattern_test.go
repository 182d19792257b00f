package hostcmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sandbox-mcp/internal/hostpath"
)

// newHost has the program bin/tool, and a project whose bin/tool comes before it on PATH.
func newHost(t *testing.T) (h Host, outside string) {
	outside, err := filepath.EvalSymlinks(t.TempDir())
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(err)
	project := outside + "/project"
	for _, dir := range []string{outside, project} {
		must(os.MkdirAll(dir+"/bin", 0o700))
		must(os.WriteFile(dir+"/bin/tool", nil, 0o700))
	}
	must(os.Symlink(outside+"/bin", project+"/away"))
	must(os.Symlink(project+"/bin/tool", outside+"/bin/linked"))
	t.Setenv("PATH", strings.Join([]string{"bin", project + "/bin", project + "/away", outside + "/bin"}, ":"))
	return Host{hostpath.Guard{Project: project, Home: outside + "/home"}.Rules()}, outside
}

func TestWhatAPatternMatches(t *testing.T) {
	h, outside := newHost(t)
	// Each command's arguments are separated by |.
	for line, commands := range map[string]struct{ yes, no []string }{
		"tool status": {
			yes: []string{"tool|status", outside + "/bin/tool|status"},
			no:  []string{"tool", "tool|status|x", "tool|statuses", "tool status", "bin/tool|status", "away/tool|status", "other|status"},
		},
		"tool *": {
			yes: []string{"tool|a", "tool|.", "tool|./src/é 1.go", "tool|Fix it, twice", "tool|" + h.Project + "/a"},
			no: []string{
				"tool", "tool|", "tool|a|b", "tool|-f", "tool|@list", "tool|+cmd", "tool|CC=x", "tool|https://a.test", "tool|a;b", "tool|$(a)", "tool|a\nb",
				"tool|..", "tool|a/../b", "tool|.env", "tool|a/.git/config", "tool|/etc/hosts", "tool|~/a", "tool|away/tool", "tool|secret", "tool|mise.toml",
			},
		},
		"tool add ...":               {yes: []string{"tool|add", "tool|add|a|b/c"}, no: []string{"tool|add|a|--force", "tool"}},
		"tool --file=*":              {yes: []string{"tool|--file=a.txt"}, no: []string{"tool|--file=", "tool|--file=a/b", "tool|--file=..", "tool|--file=away", "tool|--file=secret"}},
		"tool test*":                 {yes: []string{"tool|test", "tool|test-a.go", "tool|tests"}, no: []string{"tool|test/a", "tool|test a", "tool|test=1"}},
		"tool .*":                    {yes: []string{"tool|.a"}, no: []string{"tool|..", "tool|.git"}},
		"tool *.go":                  {yes: []string{"tool|a.go"}, no: []string{"tool|-a.go", "tool|axgo", "tool|../a.go"}},
		"tool https://*.a.test/":     {yes: []string{"tool|https://b.a.test/"}, no: []string{"tool|https://b.test/.a.test/", "tool|https://b.test#.a.test/"}},
		"tool " + outside + "/*":     {yes: []string{"tool|" + outside + "/log"}, no: []string{"tool|" + outside + "/.ssh", "tool|" + outside + "/a/b"}},
		`tool '*' \* "a b" '...' ''`: {yes: []string{"tool|*|*|a b|...|"}, no: []string{"tool|a|*|a b|...|", "tool|*|*|a b|x|"}},
		"cd bin && tool":             {no: []string{"tool"}},
		"linked":                     {no: []string{"linked"}},
		"bin/tool":                   {no: []string{"bin/tool", "tool"}},
	} {
		p, err := h.Parse(line)
		if err != nil {
			t.Fatal(err)
		}
		for want, list := range map[bool][]string{true: commands.yes, false: commands.no} {
			for _, command := range list {
				c, got := h.Match(p, h.Project, strings.Split(command, "|"), func(path string) bool { return filepath.Base(path) == "secret" })
				if got != want || got && c.Args[0] != outside+"/bin/tool" {
					t.Errorf("%s against %q: got %t and %q, want %t", line, command, got, c.Args, want)
				}
			}
		}
	}
}

func TestBadPatterns(t *testing.T) {
	h, _ := newHost(t)
	for line, want := range map[string]string{
		"": "no program", "...": "no program", "*": "exactly", "cd * && tool": "exactly", "tool ... a": "last word", "tool && tool": "by itself",
		"tool | tool": "no shell", "tool $HOME": "no shell", "tool 'a": "not closed", "tool\u00a0a": "plain spaces", "absent": "PATH",
	} {
		if _, err := h.Parse(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

func TestACommandIsShownAndStoredExactly(t *testing.T) {
	h, outside := newHost(t)
	arg := rapid.OneOf(rapid.StringOfN(rapid.SampledFrom([]rune("a *.'\"\\&$é\n\u202e")), 0, 4, -1), rapid.SampledFrom([]string{markRest, markThen}))
	rapid.Check(t, func(t *rapid.T) {
		draw := func() []string {
			return append([]string{outside + "/bin/tool"}, rapid.SliceOfN(arg, 0, 3).Draw(t, "args")...)
		}
		c, other := Command{rapid.SampledFrom([]string{h.Project, h.Project + "/a *"}).Draw(t, "dir"), draw()}, draw()
		exact := h.Exact(c)
		if !printable(exact.String()) {
			t.Fatalf("%q hides something", exact)
		}
		if h.Lasting(exact) != nil {
			return
		}
		stored, err := h.Parse(exact.String())
		if _, ok := h.Match(stored, c.Dir, c.Args, nil); err != nil || !ok || stored.String() != exact.String() {
			t.Fatalf("%s came back as %s (%v)", exact, stored, err)
		}
		if _, ok := h.Match(stored, c.Dir, other, nil); ok != (strings.Join(other, "\x00") == strings.Join(c.Args, "\x00")) {
			t.Fatalf("%s against %q: got %t", stored, other, ok)
		}
	})
}
