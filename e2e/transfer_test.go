package e2e

import (
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestTransfers(t *testing.T) { transferSteps.run(t, host, ordinary) }

var transferSteps = steps{
	{"a tree goes both ways as it is", func(t *testing.T, c *client) {
		equal(t, "files", c.transferCase(t, "odd", transferOddTree).Files, 16)
		want := c.onHost(t, transferListing("odd", true))
		equal(t, "the guest's tree", c.sh(t, "("+transferListing("odd", true)+")"), want)
		equal(t, "files", c.call(t, "download", args{"sandbox_path": "odd", "local_path": "back/odd"}).Files, 16)
		equal(t, "the downloaded tree", c.onHost(t, transferListing("back/odd", true)), want)
		matches(t, c.call(t, "diff", args{"paths": []string{"odd"}}).Text, "^No changes")
	}},
	{"a file goes into a folder, or takes the name", func(t *testing.T, c *client) {
		sum := c.onHost(t, "mkdir into; echo one >one; sha256sum <one | cut -c-64")
		equal(t, "path", c.call(t, "upload", args{"local_path": "one"}).Path, "/workspace/one")
		c.call(t, "upload", args{"local_path": "one", "sandbox_path": "new/two"})
		equal(t, "sha256", c.call(t, "download", args{"sandbox_path": "new/two", "local_path": "into"}).SHA256, sum)
		equal(t, "content", c.hostText(t, "into/two"), "one\n")
		c.sh(t, "ln -s nowhere lost")
		c.call(t, "download", args{"sandbox_path": "lost", "local_path": "into"})
		equal(t, "target", c.onHost(t, "readlink into/lost"), "nowhere")
	}},
	{"only overwrite replaces, and undo puts back", func(t *testing.T, c *client) {
		c.transferCase(t, "over", "echo old >a; echo old >b")
		c.sh(t, "cd over; echo new >a; echo new >b; echo new >c")
		c.refuses(t, "download", args{"sandbox_path": "over/a", "local_path": "over/a"}, "exists", "overwrite")
		c.refuses(t, "download", args{"sandbox_path": "/workspace/over", "local_path": "over"}, "a, b", "overwrite")
		equal(t, "content", c.onHost(t, "cat over/*"), "old\nold\nnew")
		noted(t, c.call(t, "download", args{"sandbox_path": "/workspace/over", "local_path": "over", "overwrite": true}), "sandbox-mcp undo")
		c.onHost(t, "echo mine >>over/b")
		_, err := c.home.Run("undo")
		matches(t, err.Error(), "left 1 of 3 paths alone")
		equal(t, "content", c.onHost(t, "cat over/a over/b"), "old\nnew\nmine")
	}},
	{"nothing special reaches the host", func(t *testing.T, c *client) {
		c.sh(t, "mkdir -p special/.git/hooks special/.VSCode special/bare; cd special; mkfifo fifo; echo x | tee suid .git/hooks/pre-commit .VSCode/tasks.json .mcp.json bare/HEAD; chmod 6755 suid")
		r := c.call(t, "download", args{"sandbox_path": "/workspace/special", "local_path": "special"})
		samePaths(t, "skipped", r.Skipped, ".VSCode", ".git", ".mcp.json", "bare/HEAD", "fifo")
		equal(t, "the host's tree", c.onHost(t, "cd special; find . -type f -printf '%p %m'"), "./suid 755")
		c.refuses(t, "download", args{"sandbox_path": "special/fifo", "local_path": "fifo"}, "not a regular file")
		c.refuses(t, "download", args{"sandbox_path": "/proc/1", "local_path": "proc"}, "/proc")
		c.onHost(t, "mkfifo pipe")
		c.refuses(t, "upload", args{"local_path": "pipe"}, "not a regular file")
	}},
	{"a link leads no download out", func(t *testing.T, c *client) {
		c.onHost(t, "mkdir dest outside; echo safe >outside/file; ln -s ../outside dest/dir; ln -s ../outside/file dest/file")
		c.sh(t, "mkdir -p trap/dir; echo bad | tee trap/file trap/dir/file trap/dir/new")
		samePaths(t, "skipped", c.call(t, "download", args{"sandbox_path": "trap", "local_path": "dest", "overwrite": true}).Skipped, "dir")
		equal(t, "outside", c.onHost(t, "cat outside/*"), "safe")
	}},
	{"more than the sandbox's disk is cut off", func(t *testing.T, c *client) {
		c.sh(t, "mkdir huge; echo >huge/first; truncate -s 20G huge/sparse")
		c.refuses(t, "download", args{"sandbox_path": "huge", "local_path": "huge"}, "cut off", "sparse")
		equal(t, "what is left", c.onHost(t, "ls -A huge"), "first")
		c.sh(t, "rm -r huge")
	}},
	{"the filter lists what it leaves out", func(t *testing.T, c *client) {
		r := c.transferCase(t, "filter", `mkdir -p dist node_modules/a node_modules/b sub/__pycache__ venv; printf 'dist/\r\n*.log\r\n' >.gitignore; echo '!keep.log' >sub/.gitignore
touch dist/app dist/map node_modules/a/i node_modules/b/i a.log sub/keep.log .DS_Store .env .env.local .env.example id_ed25519 notes.tmp
echo '-----BEGIN EC PRIVATE KEY-----' >deploy; echo '-----BEGIN CERTIFICATE-----' >cert.pem`)
		samePaths(t, "skipped", r.Skipped, ".DS_Store", ".env", ".env.local", "a.log", "deploy", "dist", "id_ed25519", "node_modules", "sub/__pycache__", "venv")
		c.call(t, "upload", args{"local_path": "filter", "sandbox_path": "chosen", "exclude": []string{"*.tmp", "sub"}, "include": []string{"dist/app", "node_modules/a", "*.log"}})
		samePaths(t, "files", strings.Fields(c.sh(t, "find chosen -type f -printf '%P '")), ".env.example", ".gitignore", "a.log", "cert.pem", "dist/app", "node_modules/a/i")
		c.refuses(t, "upload", args{"local_path": "filter", "include": []string{".env"}}, `allow path \S+/filter/\.env `)
		c.refuses(t, "upload", args{"local_path": "filter/id_ed25519"}, "secret", "allow path")
	}},
	{"a worktree arrives once, with history and without credentials", func(t *testing.T, c *client) {
		testkit.Check(t, testkit.Need("git"))
		c.onHost(t, `mkdir repo; cd repo; `+transferGitInit+`git remote add origin https://me:hunter2@example.test/r.git; git config http.extraheader hunter2
mkdir node_modules; echo '*.gen' >.gitignore; touch .env kept.gen node_modules/vendored; git add -f .; git commit -qm first
echo hunter2 >stashed; git stash -qu; echo 'touch ../ran' >.git/hooks/pre-commit; git worktree add -q ../tree -b topic; touch ../tree/other.gen`)
		upload := args{"local_path": "tree", "sandbox_path": "tree"}
		samePaths(t, "skipped", c.call(t, "upload", upload).Skipped, "node_modules", "other.gen")
		c.sh(t, "cd tree; test -f .env; test -f kept.gen; test ! -e .git/hooks; git fsck")
		equal(t, "status", c.sh(t, "git status -sb"), "## topic")
		lacks(t, "the repository", c.sh(t, "cat .git/config; git cat-file --batch-all-objects --batch | strings"), "hunter2")
		c.sh(t, "git commit -q --allow-empty -m second")
		c.call(t, "upload", upload)
		equal(t, "log", c.sh(t, "git log --format='%s %an %ae'"), "second A \"B\" C user@example.test\nfirst A \"B\" C user@example.test")
	}},
}

func TestTransferGuard(t *testing.T) {
	home := host.project(t)
	outside := t.TempDir()
	home, err := home.WithTables("[host]\nroots = ['" + outside + "/root']\ndenied = ['" + home.Project + "/vault']")
	testkit.Check(t, err)
	c := connect(t, home)
	c.onHost(t, "mkdir -p vault .ssh "+outside+"/root/.aws "+outside+"/other; touch a vault/v .ssh/k "+outside+"/root/r "+outside+"/other/o "+outside+"/other/.env; ln -s "+outside+"/other out; ln -s .vscode/tasks.json harmless")

	t.Run("without a person", func(t *testing.T) {
		c.refuses(t, "upload", args{"local_path": "missing"}, "does not exist")
		equal(t, "sandboxes after a wrong path", len(c.states(t)), 0)
		samePaths(t, "skipped", c.call(t, "upload", args{"local_path": "."}).Skipped, ".ssh", "vault")
		samePaths(t, "skipped", c.call(t, "upload", args{"local_path": outside + "/root"}).Skipped, ".aws")
		for _, path := range []string{"vault/v", "VAULT/../.ssh/k", "~/.ssh"} {
			c.refuses(t, "upload", args{"local_path": path}, "denied list")
		}
		for _, path := range []string{"out/o", "..", outside, outside + "/root/../other"} {
			c.refuses(t, "upload", args{"local_path": path}, "outside the project", "allow path /")
			c.refuses(t, "sync_start", args{"local_dir": path}, "outside the project")
			c.refuses(t, "download", args{"sandbox_path": "a", "local_path": path, "overwrite": true}, "outside the project")
		}
		for _, path := range []string{".git/config", "sub/.GIT/hooks/x", ".claude/settings.json", ".bashrc", "harmless", "../state/state.db"} {
			c.refuses(t, "download", args{"sandbox_path": "a", "local_path": path, "overwrite": true}, "approval", "allow path /")
		}
		equal(t, "the project", c.onHost(t, "ls -A | xargs"), ".ssh a harmless out vault")
	})

	for _, protocol := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(protocol, func(t *testing.T) {
			person := &person{}
			c := connectAs(t, testkit.Dialer{Protocol: protocol, Elicit: person.elicit}, home)
			both := args{"local_path": "out", "sandbox_path": protocol, "include": []string{".env"}}
			c.refuses(t, "upload", both, "did not allow")
			person.expect("once")
			equal(t, "files", c.call(t, "upload", both).Files, 2)
			matches(t, strings.Join(person.expect(""), "|"), `(?s)^[^|]*/other" is outside[^|]*\|[^|]*/other/\.env" looks like a secret[^|]*$`)
			c.refuses(t, "upload", both, "did not allow")

			person.expect("always")
			c.call(t, "upload", args{"local_path": "out"})
			person.expect("")
			c.call(t, "download", args{"sandbox_path": "a", "local_path": "out/" + protocol})
			equal(t, "prompts after always", person.expect(""), nil)
			c.refuses(t, "download", args{"sandbox_path": "a", "local_path": "out/.envrc"}, "did not allow")
			matches(t, c.cli(t, "allow", "--list"), `path +\S+/other `)
			c.onHost(t, "rm out/"+protocol)
			c.cli(t, "allow", "--revoke", "path", "out")
			c.refuses(t, "upload", args{"local_path": "out"}, "did not allow")
		})
	}
}

func TestTransferHints(t *testing.T) {
	c := connect(t, host.project(t))
	c.onHost(t, "echo 1 >file")
	noted(t, c.fails(t, "cat file"), "workspace is empty.*sync_start")
	c.call(t, "upload", args{"local_path": "."})
	c.onHost(t, "echo 22 >file")
	noted(t, c.fails(t, "grep 22 file"), "newer files.*file.*sync_start")
	equal(t, "notes the second time", c.fails(t, "grep 22 file").Notes, nil)
}
