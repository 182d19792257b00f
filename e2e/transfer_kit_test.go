package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// onHost runs a script in the project as its user would, and returns the output without the last newline.
func (c *client) onHost(t *testing.T, script string) string {
	t.Helper()
	output, err := c.tryOnHost(script)
	testkit.Check(t, err)
	return output
}

func (c *client) tryOnHost(script string) (string, error) {
	like := c.home.Command()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = like.Dir, like.Env, &syscall.SysProcAttr{Credential: like.SysProcAttr.Credential}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("on the host, %.200q: %w: %s", script, err, output)
	}
	return strings.TrimSuffix(string(output), "\n"), nil
}

func (c *client) hostFile(name string) string { return filepath.Join(c.home.Project, name) }

func (c *client) hostText(t *testing.T, name string) string {
	t.Helper()
	return readText(t, c.hostFile(name))
}

// transferListing is a script that describes the tree at dir in ASCII, with tools that are not the product's.
func transferListing(dir string, folderTimes bool) string {
	folder := "%p %m"
	if folderTimes {
		folder += " %T@"
	}
	return fmt.Sprintf(`cd %s && { find . -mindepth 1 \( -type f -printf '%%p %%m %%T@\n' -o -type l -printf '%%p -> %%l\n' -o -printf '%s\n' \);`+
		` find . -type f -exec cksum {} +; } | LC_ALL=C sort | LC_ALL=C cat -v`, dir, folder)
}

// sameTree checks that a folder of the project and one of the guest hold the same.
func (c *client) sameTree(t *testing.T, hostDir, guestDir string) {
	t.Helper()
	equal(t, "the guest's tree", c.sh(t, "("+transferListing(guestDir, false)+")"), c.onHost(t, transferListing(hostDir, false)))
}

// transferCase gives a step a folder of the given name on both sides, made by a script on the host and uploaded.
func (c *client) transferCase(t *testing.T, name, script string) *testkit.Result {
	t.Helper()
	c.onHost(t, "mkdir "+name+"; cd "+name+"; "+script)
	return c.call(t, "upload", args{"local_path": name, "sandbox_path": name})
}

func samePaths(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	equal(t, what, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

const transferGitInit = `git init -q -b main; git config user.name 'A "B" C'; git config user.email user@example.test; `

// transferOddTree makes one of everything that a transfer must keep.
const transferOddTree = `mkdir -p empty deep/er locked; echo a >plain; : >zero; printf '\357\273\277a\r\nb\377\r\n' >crlf
head -c 3000000 /dev/urandom >deep/large; echo x >deep/er/run; chmod 755 deep/er/run; echo p >private; chmod 600 private
echo 1 >"$(printf 'not\377utf8')"; echo 2 >"$(printf 'two\nlines')"; echo 3 >'-a b'; echo 4 >Case; echo 5 >case; echo r >locked/in; chmod 555 locked
ln -s /etc/passwd absolute; ln -s nowhere dangling; ln -s loop loop; ln -s deep folder-link; touch -d '2001-02-03 04:05:06.789' plain empty`
