package e2e

import (
	"encoding/base64"
	"strings"
	"testing"
)

func cloneRepository(t *testing.T, o online) {
	const repo = "https://allowed.test/public/one.git"
	r := o.call(t, "git_clone", args{"repo": repo, "path": "shallow"})
	equal(t, "path and commit", []string{r.Path, r.Commit}, []string{"/workspace/shallow", o.head})
	noted(t, r, "shallow")
	equal(t, "commits", o.sh(t, "git -C /workspace/shallow log --format=%s"), "second")

	r = o.call(t, "git_clone", args{"repo": repo, "path": "whole", "shallow": false})
	lacks(t, "the result of a whole clone", r.Text, "shallow")
	equal(t, "commits", o.sh(t, "git -C /workspace/whole log --format=%s"), "second\nfirst")

	o.call(t, "git_clone", args{"repo": repo, "path": "old", "branch": "old"})
	equal(t, "the branch's file", o.read(t, "old/file"), "first\n")

	o.refuses(t, "git_clone", args{"repo": repo, "path": "none", "branch": "absent"}, "absent")
	o.refuses(t, "git_clone", args{"repo": "--version", "path": "none"})
	o.refuses(t, "git_clone", args{"repo": "https://other.test/public/unlisted.git", "path": "none"}, `other\.test`, "request_egress")
	o.neverSaw(t, "unlisted.git")
}

// codeHost is in @code, which the settings do not allow. The world answers for it.
const codeHost = "https://codeberg.org"

func cloneWithToken(t *testing.T, o online) {
	const repo = codeHost + "/private/one.git"
	o.refuses(t, "git_clone", args{"repo": codeHost + "/private/locked.git", "path": "locked"})

	stall := make(chan struct{})
	o.stall.Store(&stall)
	wait := o.begin(t, "git_clone", args{"repo": repo, "path": "private", "token": gitToken})
	eventually(t, "the token to arrive", func() bool { return o.stall.Load() == nil })
	during := o.unmasked(t, `cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null | tr '\0' '\n' | sort -u`)
	o.fails(t, get+"'"+repo+"/info/refs?service=git-receive-pack'")
	o.fails(t, get+"-d '' "+repo+"/git-receive-pack")
	o.fails(t, "git ls-remote "+codeHost+"/public/another.git")
	close(stall)
	r := wait()
	equal(t, "commit", r.Commit, o.head)

	o.fails(t, "git -C /workspace/private push origin HEAD:refs/heads/pushed")
	o.neverSaw(t, "git-receive-pack")
	o.neverSaw(t, "another.git")

	basic := strings.TrimPrefix(o.last(t, repo).Header.Get("Authorization"), "Basic ")
	matches(t, during, "private/one.git")
	for what, text := range map[string]string{
		"a process":   during,
		".git/config": o.unmasked(t, "cat /workspace/private/.git/config"),
		"the result":  r.Text + string(r.Structured),
		"history":     o.call(t, "history", nil).Text,
		"the log":     o.cli(t, "audit"),
	} {
		lacks(t, what, text, gitToken, basic, base64.RawStdEncoding.EncodeToString([]byte(gitToken)))
	}
}
