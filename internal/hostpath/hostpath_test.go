package hostpath

import (
	"os"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestGuard(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Check(t, err)
	project := home + "/code/.claude/worktrees/p"
	testkit.Check(t, os.MkdirAll(project, 0o755))
	for link, target := range map[string]string{home + "/.zshrc": project + "/zshrc", project + "/keys": home + "/.ssh", project + "/up": ".."} {
		testkit.Check(t, os.Symlink(target, link))
	}
	guard := Guard{
		Project: project, Home: home, Roots: []string{home + "/data"}, Denied: []string{project + "/*.sqlite"},
		Private: []string{project + "/state"}, Approved: []string{home + "/wide", project + "/.idea", home + "/.aws"},
	}
	const allowed, asks, denied = "allowed", "asks", "denied"
	for path, want := range map[string][2]string{ // to read, to write
		"src/a.go": {allowed, allowed}, "~/data/x": {allowed, allowed}, "~/wide/x": {allowed, allowed}, ".idea/x": {allowed, allowed},
		"~/database": {asks, asks}, "up/other": {asks, asks}, "up/../p/x": {asks, asks}, "state/x": {asks, asks}, ".git/config": {asks, asks},
		"~/wide/.vscode/x": {allowed, asks}, ".claude/x": {allowed, asks}, "zshrc": {allowed, asks}, "a.code-workspace": {allowed, asks},
		".G\u200cit/hooks/x": {asks, asks}, ".v\u017fcode/x": {allowed, asks}, ".pro\ufb01le": {allowed, asks},
		"keys/id": {denied, denied}, "~/.aws/config": {denied, denied}, "~/wide/.\u00dfh/id": {denied, denied}, "A.SQLite/x": {denied, denied},
	} {
		resolved, err := guard.Resolve(path)
		testkit.Check(t, err)
		for _, access := range []Access{Read, Write} {
			got := allowed
			if refused := guard.Rules().Check(resolved, access); refused != nil {
				got = map[bool]string{false: asks, true: denied}[refused.Final]
			}
			if got != want[access] {
				t.Errorf("%v %q: %s, want %s", access, path, got, want[access])
			}
		}
	}
}

func TestOpenRefusesALinkMadeSinceTheGrant(t *testing.T) {
	project, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Check(t, err)
	grant := Grant{Guard{Project: project, Home: t.TempDir()}, project + "/dir/hooks/file", Write}
	testkit.Check(t, os.Mkdir(project+"/.git", 0o755))
	testkit.Check(t, os.Symlink(".git", project+"/dir"))
	if _, err := grant.Open(); err == nil {
		t.Error("it was opened")
	}
	if made, _ := os.ReadDir(project + "/.git"); len(made) > 0 {
		t.Errorf("it made %v", made)
	}
}
