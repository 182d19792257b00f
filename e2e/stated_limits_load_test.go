//go:build load

package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

// The tests here go just past the limits in docs/ that take long to reach.

// The most that one of their calls may take, and that a server or a keeper may hold for it.
const (
	heavyTime   = 5 * time.Minute
	heavyMemory = 1 << 30 // a build and an upload list every entry before they send one
)

func heavyClient(t *testing.T) *client {
	c := connect(t, host.project(t).With(graphOn, "SANDBOX_MCP_REPLY_WITHIN=1h"))
	c.needs(t, "python3")
	t.Cleanup(func() { heldAtMost(t, heavyMemory, c.hostProcesses()...) })
	return c
}

// heavy makes a call that may take heavyTime, and returns its text.
func (c *client) heavy(t *testing.T, wantError bool, tool string, a args) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), heavyTime)
	defer cancel()
	started := time.Now()
	r, err := c.Call(ctx, tool, a)
	testkit.Check(t, err)
	t.Logf("%s took %v", tool, time.Since(started).Round(time.Millisecond))
	if r.IsError != wantError || r.Exit() > 0 {
		t.Fatal(r)
	}
	return r.Text
}

// linking is a command that makes a folder of exactly count entries, itself
// included. Most are hard links to what first makes, which cost no inode.
func linking(folder, first string, count int) string {
	return fmt.Sprintf(`mkdir -p %s && python3 -c '
import os
for i in range(%d - 1):
    if i %% 200 == 0:
        os.mkdir(folder := f"%[1]s/{i}")
    elif i %% 50000 == 1:
        os.%[3]s(original := f"{folder}/{i}")
    else:
        os.link(original, f"{folder}/{i}")'`, folder, count, first)
}

const files, pipes = "mknod", "mkfifo"

func TestLoadTooManyEntriesOnTheHost(t *testing.T) {
	c := heavyClient(t)
	c.onHost(t, linking("tree/half", files, 1_000_001))
	matches(t, c.heavy(t, true, "build_image", args{"name": "many", "containerfile": "FROM scratch\nCOPY half /", "context": "tree"}), "at most 1000000 files", "dockerignore")
	c.onHost(t, linking("tree/rest", files, 1_000_000))
	matches(t, c.heavy(t, true, "upload", args{"local_path": "tree"}), "over 2000000 entries, which is the limit", "exclude")
	equal(t, "files of the next upload", c.call(t, "upload", args{"local_path": "tree/rest/0"}).Files, 199)
}

// Pipes count as entries, and spare the host writing them.
func TestLoadTooManyEntriesInTheSandbox(t *testing.T) {
	c := heavyClient(t)
	c.heavy(t, false, "exec", args{"command": "echo >one; " + linking("tree/all", pipes, 2_000_001)})
	matches(t, c.heavy(t, true, "download", args{"sandbox_path": "tree", "local_path": "tree"}), "after 2000000 entries, which is the limit", "in parts")
	equal(t, "files of the next download", c.call(t, "download", args{"sandbox_path": "one", "local_path": "one"}).Files, 1)
}

func TestLoadTooManyNewPaths(t *testing.T) {
	c := heavyClient(t)
	c.onHost(t, "echo >sent")
	c.call(t, "upload", args{"local_path": "."})
	c.heavy(t, false, "exec", args{"command": "echo >extra; " + linking("tree", files, 200_000)})
	for _, tool := range []string{"diff", "apply"} {
		matches(t, c.heavy(t, true, tool, nil), "over 200000 new paths, which is the limit", "gitignore")
	}
	equal(t, "the host", c.onHost(t, "ls"), "sent")
	c.sh(t, "rm extra")
	matches(t, c.heavy(t, false, "diff", args{"stat": true}), "198999 changed")
}

func TestLoadTooManyOutputsOfAGraph(t *testing.T) {
	c := heavyClient(t)
	matches(t, c.heavy(t, false, "run_graph", graphOf(graphNode("many", "", linking("tree/all", files, 500_001), "tree"))), "many failed", "500000 files")
	equal(t, "the next graph", graphRun(t, c, graphNode("few", "", "echo >one", "one")).states(), "few succeeded, succeeded")
}

// The files are sparse, and only the pack is not compressed: 2 GiB of content, and its framing.
func TestLoadTooLargeAPack(t *testing.T) {
	c := heavyClient(t)
	c.onHost(t, transferGitInit+"git commit -q --allow-empty -m first")
	c.call(t, "upload", args{"local_path": "."})
	c.heavy(t, false, "exec", args{"command": `git config pack.compression 0 && git config pack.window 0 &&
		for i in $(seq 32); do echo $i >$i; truncate -s 64M $i; done && git add . && git commit -q -m large`})
	objects := c.onHost(t, "find .git/objects")
	matches(t, c.heavy(t, true, "apply", args{"commits": true}), "over 2 GiB, which is the limit")
	equal(t, "the host's objects", c.onHost(t, "find .git/objects"), objects)
	c.sh(t, "git reset -q --hard HEAD^ && git commit -q --allow-empty -m small")
	samePaths(t, "applied", c.call(t, "apply", args{"commits": true}).Applied, "sandbox/default")
}
