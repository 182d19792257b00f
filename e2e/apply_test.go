package e2e

import (
	"os"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestApply(t *testing.T) { applySteps.run(t, host) }

func only(paths ...string) args { return args{"paths": paths} }

const applyEdits = `sed -i 's/^5$/five/' text; printf 'no end' >'with space'; rm gone; rm -r folder; chmod 755 mode; ln -sfn text link
rm becomes-folder; mkdir becomes-folder; echo in >becomes-folder/in; printf 'a\r\nb\r\n' >crlf; echo x >"$(printf 'odd\n+++\377')"; : >zero`

const applyProject = `seq 9 >text; mkdir -p folder/sub; echo 1 | tee gone mode folder/sub/f becomes-folder; ln -s gone link; printf 'a\r\n' >crlf; echo '*.o' >.gitignore`

var applySteps = steps{
	{"diff is a patch, apply does the same, and undo goes back", func(t *testing.T, c *client) {
		testkit.Check(t, testkit.Need("git"))
		c.transferCase(t, "all", applyProject)
		before := c.onHost(t, transferListing("all", false))
		c.sh(t, "(cd all; "+applyEdits+"; mkdir -p node_modules/x cache/__pycache__; touch a.o node_modules/x/y)")
		patch := c.call(t, "diff", only("all")).Text
		lacks(t, "the diff", patch, "a.o", "node_modules", "cache")
		testkit.Check(t, os.WriteFile(c.hostFile("patch"), []byte(patch), 0o644))
		c.onHost(t, "mkdir patched; cp -a all patched; cd patched; git apply --whitespace=nowarn ../patch")
		matches(t, c.call(t, "diff", args{"paths": []string{"all/te*"}, "stat": true}).Text, `^M all/text \| \+1 -1\n1 changed`)

		r := c.call(t, "apply", only("all"))
		samePaths(t, "conflicts and skipped", append(r.Conflicts, r.Skipped...))
		c.onHost(t, "diff -r --no-dereference all patched/all")
		c.sh(t, "rm -r all/a.o all/node_modules all/cache")
		c.sameTree(t, "all", "all")
		matches(t, c.call(t, "diff", only("all")).Text, "^No changes")

		c.cli(t, "undo")
		equal(t, "the host after undo", c.onHost(t, transferListing("all", false)), before)
		equal(t, "the diff after undo", c.call(t, "diff", only("all")).Text, patch)
	}},
	{"an edit that hides its time and size is seen", func(t *testing.T, c *client) {
		c.transferCase(t, "sly", "echo aaa >f; touch -d 2001-01-01 f")
		c.sh(t, "sleep 0.02; echo bbb >sly/f; touch -d 2001-01-01 sly/f")
		matches(t, c.call(t, "diff", only("sly")).Text, `-aaa\n\+bbb`)
	}},
	{"conflicts are left alone", func(t *testing.T, c *client) {
		c.transferCase(t, "both", "echo base | tee edited deleted host-deleted same again fine")
		c.sh(t, "(cd both; echo guest | tee edited host-deleted same again fine added; rm deleted)")
		c.onHost(t, "cd both; echo host | tee edited deleted added; rm host-deleted; echo guest >same")
		c.call(t, "diff", only("both"))
		c.sh(t, "echo sneak >both/again")
		r := c.call(t, "apply", only("both"))
		samePaths(t, "applied", r.Applied, "both/fine", "both/same")
		samePaths(t, "conflicts", r.Conflicts, "both/added", "both/again", "both/deleted", "both/edited", "both/host-deleted")
		equal(t, "the host", c.onHost(t, "cd both; grep . * | xargs"), "added:host again:base deleted:host edited:host fine:guest same:guest")
		samePaths(t, "applied without a new diff", c.call(t, "apply", only("both/again")).Applied)
		c.call(t, "diff", only("both/again"))
		samePaths(t, "applied", c.call(t, "apply", only("both/again")).Applied, "both/again")
	}},
	{"a link leads no apply out", func(t *testing.T, c *client) {
		c.transferCase(t, "links", "mkdir dir ../elsewhere; echo safe | tee dir/file ../elsewhere/file")
		c.onHost(t, "rm -r links/dir; ln -s ../elsewhere links/dir")
		c.sh(t, "echo bad | tee links/dir/file links/dir/new")
		samePaths(t, "applied", c.call(t, "apply", only("links")).Applied)
		equal(t, "elsewhere", c.onHost(t, "cat elsewhere/*"), "safe")
	}},
	{"what the host would run needs approval", func(t *testing.T, c *client) {
		c.transferCase(t, "runs", transferGitInit+"git config core.hooksPath tools/hooks; mkdir -p tools/hooks; touch tools/check; ln -s ../../tools/check .git/hooks/pre-push")
		c.sh(t, "(cd runs; mkdir .vscode .git/hooks; echo x | tee .vscode/tasks.json .envrc .git/hooks/pre-commit tools/hooks/pre-commit tools/check fine)")
		r := c.call(t, "apply", only("runs"))
		samePaths(t, "applied", r.Applied, "runs/fine")
		samePaths(t, "skipped", r.Skipped, "runs/.envrc", "runs/.vscode", "runs/.vscode/tasks.json", "runs/tools/check", "runs/tools/hooks/pre-commit")
		noted(t, r, `allow path \S+/runs/\.vscode `)
		asking := connectAs(t, testkit.Dialer{Elicit: (&person{answer: "once"}).elicit}, c.home)
		samePaths(t, "applied", asking.call(t, "apply", only("runs/.vscode")).Applied, "runs/.vscode/tasks.json")
	}},
	{"commits arrive on a branch", func(t *testing.T, c *client) {
		c.transferCase(t, "commits", transferGitInit+`echo 1 >f; git add f; git commit -qm first; echo dirty >f
printf '#!/bin/sh\ntouch %s/ran\n' "$PWD" >.git/hooks/reference-transaction; chmod +x .git/hooks/*; git config core.fsmonitor "$PWD/.git/hooks/reference-transaction"`)
		apply := args{"commits": true, "paths": []string{"commits"}}
		samePaths(t, "applied", c.call(t, "apply", apply).Applied)
		c.sh(t, "cd commits; echo 2 >f; git commit -qam second")
		samePaths(t, "applied", c.call(t, "apply", apply).Applied, "sandbox/default")
		c.sh(t, "git commit -q --amend -m amended")
		c.call(t, "apply", apply)
		equal(t, "the host", c.onHost(t, "cd commits; ls; cat f; git log --format=%s sandbox/default; git branch --show-current"), "f\ndirty\namended\nfirst\nmain")

		c.onHost(t, "cd commits; git branch -f sandbox/default $(git commit-tree -m mine -p sandbox/default HEAD^{tree})")
		c.sh(t, "git commit -q --allow-empty -m third")
		samePaths(t, "conflicts", c.call(t, "apply", apply).Conflicts, "sandbox/default")

		c.sh(t, `git reset -q --soft $(git commit-tree -m bad -p HEAD $(printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:f) | git mktree))`)
		objects := c.onHost(t, "find commits/.git/objects")
		c.refuses(t, "apply", apply, "objects were refused")
		equal(t, "the host's objects", c.onHost(t, "find commits/.git/objects"), objects)
	}},
	{"a clone has the same base", func(t *testing.T, c *client) {
		c.transferCase(t, "cloned", "echo 1 | tee a b; touch -d 2001-01-01 a b")
		c.call(t, "clone", args{"source": "default", "target": "twin"})
		c.execIn(t, "twin", "echo 2 >/workspace/cloned/a")
		twin := args{"paths": []string{"cloned"}, "sandbox": "twin"}
		matches(t, c.call(t, "diff", twin).Text, `^diff --git a/cloned/a b/cloned/a\n.*\n.*\n.*\n-1\n\+2\n$`)
		samePaths(t, "applied", c.call(t, "apply", twin).Applied, "cloned/a")
		matches(t, c.call(t, "diff", only("cloned")).Text, "^No changes")
		c.call(t, "destroy", args{"sandbox": "twin", "wipe_workspace": true})
	}},
	{"a long diff is cut, and kept whole in the sandbox", func(t *testing.T, c *client) {
		c.transferCase(t, "long", "seq 300000 >numbers")
		c.sh(t, "sed -i '1~20s/$/!/' long/numbers")
		matches(t, c.call(t, "diff", only("long")).Text, `-1\n\+1!\n`, "omitted; the whole output is in /tmp/sandbox-output/changes.diff")
		equal(t, "added lines", c.sh(t, "grep -c '!$' /tmp/sandbox-output/changes.diff"), "15000")
	}},
}

func TestApplyAfterLosingFiles(t *testing.T) {
	c := connect(t, host.project(t))
	c.onHost(t, "mkdir app data; echo 1 | tee app/a data/d single")
	c.sh(t, "true")
	c.refuses(t, "diff", nil, "nothing has been uploaded", "sync_start")
	c.call(t, "upload", args{"local_path": "app"})
	c.call(t, "upload", args{"local_path": "data", "sandbox_path": "/opt"})
	c.call(t, "upload", args{"local_path": "single", "sandbox_path": "scratch-copy"})
	c.sh(t, "rm scratch-copy; echo 2 >a")
	c.call(t, "snapshot", args{"snapshot_name": "edited"})

	c.call(t, "reset", nil)
	matches(t, c.call(t, "diff", args{"stat": true}).Text, `^M a \| \+1 -1\n1 changed`)
	c.call(t, "reset", args{"wipe_workspace": true})
	c.refuses(t, "apply", nil, "nothing has been uploaded")
	for _, name := range []string{"previous", "edited"} {
		c.call(t, "restore", args{"snapshot_name": name, "workspace": true})
		matches(t, c.call(t, "diff", args{"stat": true}).Text, `^M a \| \+1 -1\n1 changed`)
	}
	c.call(t, "apply", nil)
	equal(t, "the host", c.onHost(t, "cat app/a data/d single | xargs"), "2 1 1")
}
