package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sandbox-mcp/internal/testkit"
)

func TestSync(t *testing.T) { syncSteps.run(t, host) }

// syncCase is transferCase for a sync, which lasts as long as the test.
func (c *client) syncCase(t *testing.T, name, script string) (stop func() *testkit.Result) {
	t.Helper()
	c.onHost(t, "mkdir "+name+"; cd "+name+"; "+script)
	id := c.call(t, "sync_start", args{"local_dir": name, "sandbox_dir": name}).JobID
	return func() *testkit.Result { return c.call(t, "sync_stop", args{"job_id": id}) }
}

var syncSteps = steps{
	{"an exec after a save sees it", func(t *testing.T, c *client) {
		defer c.syncCase(t, "saves", "echo 000 >f")()
		for i := range 100 {
			text, file := fmt.Sprintf("%03d", i), c.hostFile("saves/f")
			if i%2 == 0 {
				testkit.Check(t, os.WriteFile(file, []byte(text), 0o644))
			} else {
				testkit.Check(t, os.WriteFile(file+"~", []byte(text), 0o644))
				testkit.Check(t, os.Rename(file+"~", file))
			}
			equal(t, "the guest's folder", c.sh(t, "cat saves/*"), text)
		}
	}},
	{"saves and deletions arrive with no call to hurry them", func(t *testing.T, c *client) {
		defer c.syncCase(t, "unhurried", "touch old")()
		wait := c.begin(t, "exec", args{"command": "touch waiting; until [ -e unhurried/d/new -a ! -e unhurried/old ]; do sleep 0.02; done"})
		c.await(t, "test -e waiting")
		c.onHost(t, "cd unhurried; mkdir d; mv old d/new")
		wait()
	}},
	{"folders are followed when renamed or made again", func(t *testing.T, c *client) {
		defer c.syncCase(t, "folders", "mkdir -p a/b; echo 1 >a/b/f")()
		for _, script := range []string{"mv a c", "echo 2 >c/b/f", "rm -r c; mkdir -p c/b; echo 3 >c/b/g", "echo 4 >c/b/g", "rm -r c; echo 5 >c"} {
			c.onHost(t, "cd folders; "+script)
			c.sameTree(t, "folders", "folders")
		}
	}},
	{"the filter holds for later files", func(t *testing.T, c *client) {
		defer c.syncCase(t, "later", "echo '*.log' >.gitignore; touch a.log")()
		c.onHost(t, "cd later; mkdir node_modules; touch .env b.log node_modules/x fine")
		equal(t, "files", c.sh(t, "ls -A later | xargs"), ".gitignore fine")
		c.onHost(t, "echo fine >later/.gitignore")
		equal(t, "files", c.sh(t, "ls -A later | xargs"), ".gitignore a.log b.log fine")
	}},
	{"the guest's changes are never destroyed", func(t *testing.T, c *client) {
		defer c.syncCase(t, "kept", "mkdir d; echo base | tee edited deleted touched d/f")()
		c.sh(t, "(cd kept; echo guest | tee edited deleted touched added d/own)")
		c.onHost(t, "cd kept; echo host | tee edited added; rm -r deleted d; touch touched")
		r := c.exec(t, "(cd kept; cat added deleted edited touched d/* | xargs)")
		ran(t, r, 0, "guest guest guest guest guest\n")
		noted(t, r, "both the host and the sandbox", "added", "deleted", "edited")
		lacks(t, "the notes", strings.Join(r.Notes, " "), "touched")
		c.call(t, "upload", args{"local_path": "kept/edited", "sandbox_path": "kept"})
		c.onHost(t, "echo again >kept/edited")
		equal(t, "content", c.sh(t, "cat kept/edited"), "again")
	}},
	{"apply and undo cause no echo", func(t *testing.T, c *client) {
		stop := c.syncCase(t, "echo", "echo base >f")
		c.sh(t, "echo guest | tee echo/f echo/new")
		c.call(t, "apply", only("echo"))
		c.sh(t, "true")
		c.cli(t, "undo")
		equal(t, "the guest after undo", c.sh(t, "cat echo/* | xargs"), "guest guest")
		equal(t, "files sent", stop().Files, 1)
	}},
	{"a vanished root deletes nothing", func(t *testing.T, c *client) {
		defer c.syncCase(t, "root", "mkdir d; touch a d/b")()
		for _, script := range []string{"mv root away", "mv away root", "rm -r root", "mkdir root"} {
			c.onHost(t, script)
			c.sh(t, "ls root/a root/d/b")
		}
		c.onHost(t, "mkdir root/d; echo 1 | tee root/a root/d/b")
		c.sameTree(t, "root", "root")
	}},
	{"it goes on after a pause", func(t *testing.T, c *client) {
		defer c.syncCase(t, "paused", "true")()
		c.call(t, "pause", nil)
		c.onHost(t, "echo 1 >paused/f")
		c.call(t, "resume", nil)
		c.sameTree(t, "paused", "paused")
	}},
	{"it resumes with its sandbox, and sends only what differs", func(t *testing.T, c *client) {
		stop := c.syncCase(t, "resumed", "echo 1 | tee same edited gone")
		c.cli(t, "stop")
		c.onHost(t, "cd resumed; echo 2 >edited; rm gone; touch new")
		c.sameTree(t, "resumed", "resumed")
		equal(t, "files sent", stop().Files, 2)
		c.cli(t, "stop")
		c.onHost(t, "touch resumed/late")
		c.fails(t, "ls resumed/late")
		c.refuses(t, "sync_stop", args{"job_id": "sync-none"}, "no sync")
	}},
	{"it fills a wiped workspace again", func(t *testing.T, c *client) {
		defer c.syncCase(t, "wiped", transferGitInit+"touch f; git add f; git commit -qm first")()
		c.call(t, "reset", args{"wipe_workspace": true})
		equal(t, "the repository", c.sh(t, "git -C wiped status -s; git -C wiped log --format=%s"), "first")
	}},
}

// syncEdit makes a random edit below root. Many fail, as an edit to a missing path does, which changes nothing.
func syncEdit(t *rapid.T, root string) {
	path := func(label string) string {
		return filepath.Join(root, filepath.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c d"}), 1, 3).Draw(t, label)...))
	}
	at := path("path")
	for dir := filepath.Dir(at); dir != root; dir = filepath.Dir(dir) {
		if target, _ := os.Readlink(dir); target != "" {
			return
		}
	}
	content := []byte(rapid.SampledFrom([]string{"", "one", "two", "three"}).Draw(t, "content"))
	switch rapid.SampledFrom([]string{"write", "write", "save", "mkdir", "remove", "rename", "rename", "link", "chmod"}).Draw(t, "edit") {
	case "write":
		_ = os.MkdirAll(filepath.Dir(at), 0o755)
		_ = os.WriteFile(at, content, 0o644)
	case "save":
		_ = os.WriteFile(at+"~", content, 0o600)
		_ = os.Rename(at+"~", at)
	case "mkdir":
		_ = os.MkdirAll(at, 0o750)
	case "remove":
		_ = os.RemoveAll(at)
	case "rename":
		_ = os.Rename(at, path("to"))
	case "link":
		_ = os.Symlink(rapid.SampledFrom([]string{"a", "b", "missing/x"}).Draw(t, "target"), at)
	case "chmod":
		_ = os.Chmod(at, rapid.SampledFrom([]os.FileMode{0o700, 0o755}).Draw(t, "mode"))
	}
}

func TestSyncFollowsAnyEdits(t *testing.T) {
	c := connect(t, host.project(t))
	defer c.syncCase(t, "tree", "touch anchor")()
	const sequences = 60
	edits := rapid.Custom(func(t *rapid.T) int {
		n := rapid.IntRange(1, 30).Draw(t, "edits")
		for range n {
			syncEdit(t, c.hostFile("tree"))
		}
		return n
	})
	for seed := range sequences {
		edits.Example(seed)
		if c.sameTree(t, "tree", "tree"); t.Failed() {
			t.Fatalf("after the edits of seed %d", seed)
		}
	}
}

// The limit on watches belongs to a user namespace, so the test makes one in which it is too low.
func TestSyncScansWhenWatchesRunOut(t *testing.T) {
	testkit.Check(t, testkit.Need("unshare"))
	home := newHome(t, testkit.Options{Config: testkit.Settings("none", "")})
	server := home.Command()
	server.Args = append([]string{"sh", "-c", `exec unshare -Ur sh -c 'echo 2 >/proc/sys/user/max_inotify_watches && exec "$@"' sh "$@"`, "sh"}, server.Args...)
	server.Path = "/bin/sh"
	raw, err := testkit.Connect(server)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, raw.Close()) })
	c := &client{raw, home}
	defer c.syncCase(t, "scanned", "mkdir a b c d; touch d/old")()
	c.onHost(t, "echo 1 >scanned/d/f")
	c.sameTree(t, "scanned", "scanned")
	wait := c.begin(t, "exec", args{"command": "touch waiting; until [ -e scanned/c/new -a ! -e scanned/d/old ]; do sleep 0.02; done"})
	c.await(t, "test -e waiting")
	c.onHost(t, "mv scanned/d/old scanned/c/new")
	wait()
}
