//go:build slow

package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestSlowPause(t *testing.T) {
	t.Run("vm", func(t *testing.T) { forksPause(t, connect(t, vm.project(t))) })
	t.Run("vm with a sync", func(t *testing.T) { forksSync(t, connect(t, vm.project(t)), true) })
	t.Run("process", func(t *testing.T) { forksPause(t, connect(t, processHome(t, "process"))) })
}

func TestSlowCopiesMadeDuringSaves(t *testing.T) { copiesDuringSaves(t, vm) }

func TestSlowForksOnDocker(t *testing.T) {
	home, _ := dockerHome(t, debianImage)
	forksCopy(t, connect(t, home))
}

// forksFetcher loads its certificates once, and fetches with a secret for each line that it reads.
const forksFetcher = `python3 -uc '
import os, ssl, sys, urllib.request as u
context = ssl.create_default_context()
print("ready")
for line in sys.stdin:
    u.urlopen(u.Request("https://api.test/" + line.strip(), headers={"Authorization": os.environ["BOUND"]}), context=context, timeout=30)
    print("fetched")'`

func TestSlowCloneKeepsSecretsWorking(t *testing.T) {
	const plain, bound = "plain-value-for-a-clone", "bound-value-for-a-clone"
	w := newWorld(t)
	c := connect(t, w.project(t, vm, "[network]\nallow = [\"api.test\"]\n"))
	c.setSecret(t, "PLAIN", plain)
	c.setSecret(t, "BOUND", bound, "--host", "api.test")
	c.call(t, "bg", args{"name": "fetcher", "command": forksFetcher})
	c.awaitOutput(t, "fetcher", "ready")
	c.cloneTo(t, "default", "a", true)
	c.call(t, "destroy", args{"sandbox": "default", "wipe_workspace": true})
	c.call(t, "send", args{"sandbox": "a", "name": "fetcher", "input": "from-the-clone\n"})
	matches(t, c.call(t, "logs", args{"sandbox": "a", "name": "fetcher", "until": "fetched", "wait": 40}).Output, "fetched")
	equal(t, "what the host got", w.last(t, "from-the-clone").Header.Get("Authorization"), bound)

	// This sandbox was the first with its certificates, so its start left the newest template.
	cache, err := testkit.Cache(os.Getuid())
	testkit.Check(t, err)
	var newest fs.FileInfo
	var path string
	files, _ := filepath.Glob(filepath.Join(cache, "templates", "*", "system"))
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && (newest == nil || info.ModTime().After(newest.ModTime())) {
			newest, path = info, file
		}
	}
	memory, err := os.ReadFile(filepath.Join(filepath.Dir(path), "memory"))
	testkit.Check(t, err)
	for text, want := range map[string]bool{"DEBIAN_FRONTEND": true, plain: false, bound: false, c.shIn(t, "a", "tail -n 3 $SSL_CERT_FILE | head -n 1"): false} {
		equal(t, "whether the template holds "+text, bytes.Contains(memory, []byte(text)), want)
	}
}

// The link is busy in both directions and the guest writes to its disk, while several clones are taken at once.
func TestSlowClonesOfABusyVM(t *testing.T) {
	c := connect(t, vm.project(t))
	c.call(t, "bg", args{"name": "writer", "command": "for ((i = 0; i < 100000; i++)); do echo $i >>count; done"})
	sent := bytes.Repeat([]byte("0123456789abcdef"), 2<<20)
	echoed := make(chan error, 1)
	go func() {
		output, err := c.home.Feed(string(sent), "exec", "--", "touch begun; cat")
		if err == nil && output != string(sent) {
			err = fmt.Errorf("sent %d bytes through the source, and %d others came back", len(sent), len(output))
		}
		echoed <- err
	}()
	c.await(t, "[ -e begun ] && [ -s count ]")
	var clones []func() *testkit.Result
	for i := range 5 {
		clones = append(clones, c.begin(t, "clone", args{"source": "default", "target": fmt.Sprint("clone-", i)}))
	}
	for _, wait := range clones {
		r := wait()
		if !r.Live || len(r.Notes) > 0 {
			t.Fatalf("want a live clone and no notes, but %v", r)
		}
		c.call(t, "kill", args{"sandbox": r.Name, "name": "writer"})
		c.shIn(t, r.Name, "sync; echo 3 >/proc/sys/vm/drop_caches; seq 0 $(tail -n 1 count) | cmp - count")
	}
	testkit.Check(t, <-echoed)
}
