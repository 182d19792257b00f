package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

func (c *client) cloneTo(t *testing.T, source, target string, live bool) {
	t.Helper()
	if r := c.call(t, "clone", args{"source": source, "target": target}); r.Live != live {
		t.Fatalf("want live to be %t, but %v", live, r)
	}
}

func TestPause(t *testing.T) {
	forksPause(t, connect(t, host.project(t)))
}

func forksPause(t *testing.T, c *client) {
	c.refuses(t, "pause", nil, "no such sandbox")
	c.sh(t, "unexported=kept; sleep 1000 & sleeper=$!; kill -STOP $sleeper; (setsid sh -c 'while :; do date +%s%N; sleep 0.02; done' >ticks &)")
	c.await(t, "[ -s ticks ]")

	equal(t, "the state", c.call(t, "pause", nil).State, "paused")
	from := time.Now()
	noted(t, c.call(t, "pause", nil), "already")
	equal(t, "the states", c.states(t), map[string]string{"default": "paused"})
	for _, tool := range []string{"status", "health", "stats"} {
		matches(t, c.call(t, tool, nil).Text, "paused")
	}
	c.refuses(t, "exec", args{"command": "true"}, "paused", "resume")
	c.refuses(t, "write_file", args{"path": "late", "content": ""}, "paused", "resume")
	time.Sleep(1200 * time.Millisecond)
	until := time.Now()
	equal(t, "the state", c.call(t, "resume", nil).State, "running")
	noted(t, c.call(t, "resume", nil), "not paused")

	// A clock that had fallen behind would date the later ticks within the pause.
	c.await(t, fmt.Sprintf(`[ "$(tail -n 1 ticks)" -gt %d ]`, until.UnixNano()))
	const slack = 500 * time.Millisecond
	for tick := range strings.FieldsSeq(c.sh(t, "cat ticks")) {
		nanoseconds, err := strconv.ParseInt(tick, 10, 64)
		testkit.Check(t, err)
		if at := time.Unix(0, nanoseconds); at.After(from.Add(slack)) && at.Before(until.Add(-slack)) {
			t.Fatalf("a tick at %v, in the pause from %v until %v", at, from, until)
		}
	}
	equal(t, "the shell's memory, and a process that was stopped before", c.sh(t, "echo $unexported $(cut -d' ' -f3 /proc/$sleeper/stat)"), "kept T")

	c.sh(t, "kill -KILL $sleeper; echo safe >written")
	c.call(t, "pause", nil)
	c.keeper(t).Kill()
	eventually(t, "the state stopped", func() bool { return c.states(t)["default"] == "stopped" })
	equal(t, "a write from just before the pause", c.sh(t, "cat written"), "safe")
	equal(t, "the states", c.states(t), map[string]string{"default": "running"})
	c.call(t, "pause", nil)
	c.cli(t, "stop", "default")
	equal(t, "the notes after a stop while paused", c.exec(t, "true").Notes, nil)
}

// forksCounter is a server that counts its requests in memory.
const forksCounter = `python3 -uc '
import socket
server, count = socket.create_server(("127.0.0.1", 8000)), 0
print("ready")
while True:
    count += 1
    with server.accept()[0] as c: c.sendall(b"%d" % count)'`

// forksDrawer prints random bytes and the time once the clock has run ahead of the machine's own time, as after a pause.
const forksDrawer = `python3 -uc '
import os, time
lead = lambda: time.time() - time.monotonic()
start = lead()
print("ready")
while lead() - start < 1.5: time.sleep(0.001)
print(os.urandom(8).hex(), int(time.time()))'`

const forksCount = "cat </dev/tcp/127.0.0.1/8000"

func TestLiveClone(t *testing.T) {
	c := connect(t, vm.project(t))
	c.call(t, "bg", args{"name": "counter", "command": forksCounter})
	c.awaitOutput(t, "counter", "ready")
	c.call(t, "expose", args{"port": 8000, "host_port": freePort(t)})
	c.sh(t, "mkdir sub; cd sub; unexported=both; echo before >file; echo system >/etc/mark; "+forksCount)
	underway := c.begin(t, "exec", args{"command": "touch /tmp/begun; " + untilExists("/tmp/go") + "; echo ended", "user": "root"})
	c.await(t, "[ -e /tmp/begun ]")
	c.cloneTo(t, "default", "a", true)

	c.sh(t, "touch /tmp/go")
	ran(t, underway(), 0, "ended\n")
	equal(t, "the clone", c.shIn(t, "a", "echo $unexported $PWD $HOSTNAME $(hostname) $(cat file /etc/mark) $("+forksCount+")"), "both /workspace/sub a a before system 2")
	equal(t, "the clone's server", c.shIn(t, "a", "unexported=a; echo a >file; "+forksCount), "3")
	equal(t, "the source", c.sh(t, "echo $unexported $(hostname) $(cat file) $("+forksCount+")"), "both default before 2")
	equal(t, "forwards", len(c.call(t, "network_info", nil).Forwards), 1)
	if !c.call(t, "logs", args{"sandbox": "a", "name": "counter"}).Running {
		t.Error("the job does not run in the clone")
	}

	// This process is at work during the fork, so it shows a clone as it is before any call.
	c.call(t, "bg", args{"sandbox": "a", "name": "drawer", "command": forksDrawer})
	c.call(t, "logs", args{"sandbox": "a", "name": "drawer", "until": "ready", "wait": 40})
	c.call(t, "pause", args{"sandbox": "a"})
	time.Sleep(2 * time.Second)
	before := time.Now()
	c.cloneTo(t, "a", "b", true)
	c.cloneTo(t, "a", "c", true)
	equal(t, "the states", c.states(t), map[string]string{"default": "running", "a": "paused", "b": "running", "c": "running"})
	for _, name := range []string{"default", "a"} {
		c.call(t, "destroy", args{"sandbox": name, "wipe_workspace": true})
	}
	seen := map[string]bool{}
	for _, name := range []string{"b", "c"} {
		var drawn string
		var at int64
		_, err := fmt.Sscan(c.call(t, "logs", args{"sandbox": name, "name": "drawer", "wait": 40, "tail": 1}).Output, &drawn, &at)
		if testkit.Check(t, err); at < before.Unix() || at > time.Now().Unix() {
			t.Errorf("the clock of %s, which was cloned at %d, said %d", name, before.Unix(), at)
		}
		for _, number := range []string{drawn, c.shIn(t, name, "echo $RANDOM$RANDOM")} {
			if seen[number] {
				t.Errorf("both clones drew %s", number)
			}
			seen[number] = true
		}
	}
	equal(t, "a clone's clone", c.shIn(t, "b", "echo $unexported $(cat file) $("+forksCount+")"), "a a 4")

	c.call(t, "destroy", args{"sandbox": "c", "wipe_workspace": true})
	c.keeper(t).Kill()
	equal(t, "the clone's own disks", c.shIn(t, "b", "cat /workspace/sub/file /etc/mark"), "a\nsystem")
	if r := c.call(t, "clone", args{"source": "b", "target": "bare", "workspace": false}); !r.Live {
		t.Errorf("not live: %v", r)
	}
	equal(t, "a clone without the workspace", c.shIn(t, "bare", "ls -A /workspace; cat /etc/mark"), "system")
	equal(t, "its source", c.shIn(t, "b", "ls /workspace"), "sub")
}

func TestForksOnTheProcessTier(t *testing.T) {
	c := connect(t, processHome(t, "process"))
	forksCopy(t, c)
	equal(t, "the clone's directory", c.shIn(t, "a", `echo "${PWD#"$WORKSPACE"}"`), "/sub")
}

func TestCloneLeavesTheSyncBehind(t *testing.T) {
	forksSync(t, connect(t, host.project(t)), false)
}

func forksSync(t *testing.T, c *client, live bool) {
	save := func(text string) {
		testkit.Check(t, os.WriteFile(filepath.Join(c.home.Project, "file"), []byte(text+"\n"), 0o644))
	}
	save("first")
	c.call(t, "sync_start", args{"local_dir": c.home.Project})
	save("second")
	c.cloneTo(t, "default", "a", live)
	c.call(t, "pause", nil)
	save("third")
	c.call(t, "resume", nil)
	equal(t, "the source", c.sh(t, "cat file"), "third")
	equal(t, "the clone", c.shIn(t, "a", "cat file; echo mine >file"), "second")
	matches(t, c.call(t, "diff", args{"sandbox": "a"}).Text, `-second\n\+mine`)
	c.call(t, "pause", nil)
	save("fourth")
	c.cli(t, "stop", "default")
	equal(t, "the source after a stop while paused", c.sh(t, "cat file"), "fourth")
}

func TestCloneOfFiles(t *testing.T) {
	on(t, []*tier{debian, ordinary}, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t))
		c.sh(t, "echo system >/etc/mark; rm /usr/bin/tac")
		owner := "0"
		if !tier.ordinary {
			owner = "12"
		}
		c.sh(t, "touch owned; chown "+owner+" owned; ln owned linked")
		forksCopy(t, c)
		equal(t, "the system and owners", c.shIn(t, "a", "cat /etc/mark; ls /usr/bin/tac 2>/dev/null; stat -c '%u %h' /workspace/owned"), "system\n"+owner+" 2")
		equal(t, "the system without the workspace", c.shIn(t, "bare", "cat /etc/mark"), "system")
	})
}

// forksCopy leaves the clones a and bare.
func forksCopy(t *testing.T, c *client) {
	c.sh(t, `mkdir sub; cd sub; export KEPT=$'\xff' HERE=$PWD; echo before >file; chmod 640 file; ln -s /nowhere link`)
	// A copy of these two is at most one step apart, unless the writer ran meanwhile.
	c.call(t, "bg", args{"name": "writer", "command": "for ((i = 0; i < 1000000; i++)); do echo >>first; echo >>~/second; done"})
	c.await(t, "[ -s ~/second ]")
	c.cloneTo(t, "default", "a", false)
	c.call(t, "kill", args{"name": "writer"})
	matches(t, c.shIn(t, "a", "echo $(($(wc -l <first) - $(wc -l <~/second)))"), "^[01]$")
	equal(t, "the clone", c.shIn(t, "a", `[ "$HERE" = "$PWD" ] && [ "$KEPT" = $'\xff' ] && echo ${PWD##*/} $(cat file; stat -c %a file; readlink link; echo after >file)`),
		"sub before 640 /nowhere")
	equal(t, "the source", c.sh(t, "cat file"), "before")

	c.call(t, "pause", args{"sandbox": "a"})
	c.call(t, "clone", args{"source": "a", "target": "bare", "workspace": false})
	equal(t, "the states", c.states(t), map[string]string{"default": "running", "a": "paused", "bare": "running"})
	c.call(t, "resume", args{"sandbox": "a"})
	equal(t, "a clone without the workspace", c.shIn(t, "bare", "ls -A"), "")
}

func TestCloneRefusals(t *testing.T) {
	c := connectWith(t, host, "[profiles.offline.network]\nallow = []\n[profiles.strong]\nisolation = \"vm\"\n")
	for _, name := range []string{"default", "kept", "offline"} {
		c.shIn(t, name, "echo "+name+" >file")
	}
	c.call(t, "destroy", args{"sandbox": "kept"})
	for _, refusal := range [][3]string{
		{"missing", "new", "no such sandbox"},
		{"kept", "new", "no such sandbox"},
		{"default", "default", "exists"},
		{"default", "kept", "still has a workspace"},
		{"default", "../up", "not a sandbox name"},
		{"default", "strong", "weaker"},
		{"offline", "new", "no network"},
	} {
		c.refuses(t, "clone", args{"source": refusal[0], "target": refusal[1]}, refusal[2])
	}
	equal(t, "the states", c.states(t), map[string]string{"default": "running", "kept": "workspace", "offline": "running"})
	equal(t, "the kept workspace", c.shIn(t, "kept", "cat file"), "kept")
}
