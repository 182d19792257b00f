package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// childInfo is a sandbox as spawn, children and list_all describe it.
type childInfo struct {
	Name, Parent, Image, Isolation string
	CPUs                           int
	Memory                         int64
}

func (c *client) spawn(t *testing.T, a args) childInfo {
	t.Helper()
	return decode[childInfo](t, c.call(t, "spawn", a).Structured)
}

func (c *client) childrenOf(t *testing.T, parent string) (names []string) {
	t.Helper()
	for _, child := range decode[struct{ Children []childInfo }](t, c.call(t, "children", args{"parent": parent}).Structured).Children {
		names = append(names, child.Name)
	}
	return names
}

// childrenFolders counts the folders of all the home's sandboxes.
func childrenFolders(home *testkit.Home) int {
	folders, _ := os.ReadDir(filepath.Join(home.Dir, "state", "sandboxes"))
	return len(folders)
}

// childrenKeeper returns the keeper that start adds.
func childrenKeeper(t *testing.T, home *testkit.Home, start func()) testkit.Process {
	t.Helper()
	before := map[int]bool{}
	for _, keeper := range home.Keepers() {
		before[keeper.PID] = true
	}
	start()
	for _, keeper := range home.Keepers() {
		if !before[keeper.PID] {
			return keeper
		}
	}
	t.Fatal("no keeper started")
	return testkit.Process{}
}

func TestChildrenStayWithinThePolicy(t *testing.T) {
	c := connectWith(t, host, `[spawn.default]
max_concurrent = 2
max_total = 3
child_max_cpus = 1
total_child_memory = "700M"
[spawn.narrow]
total_child_cpus = 1`)
	c.refuses(t, "spawn", args{"parent": "plain"}, `\[spawn\.plain\]`)
	equal(t, "sandboxes", c.states(t), map[string]string{})

	r := c.call(t, "spawn", args{"name": "big", "cpus": 8, "memory": "4G"})
	noted(t, r, "8 CPUs was clamped to 1", "4G of memory was clamped to 512M")
	equal(t, "child", decode[childInfo](t, r.Structured), childInfo{"big", "default", "host", "container", 1, 512 << 20})
	c.refuses(t, "spawn", args{"memory": "256M"}, "512M", "256M", "total_child_memory", "700M")
	c.refuses(t, "spawn", args{"memory": "128M", "image": "other"}, "other", "allowed_images")
	for _, name := range []string{"big", "default", "narrow", "small"} {
		c.refuses(t, "spawn", args{"memory": "128M", "name": name}, "in use")
	}
	c.refuses(t, "spawn", args{"name": "../up"}, "not a sandbox name")
	c.refuses(t, "spawn", args{"parent": "big"}, "child_can_spawn")
	second := c.spawn(t, args{"memory": "128M"}).Name
	c.refuses(t, "spawn", args{"memory": "128M"}, "2 children running", `max_concurrent\) is 2`)
	equal(t, "children", c.childrenOf(t, "default"), []string{"big", second})

	c.refuses(t, "destroy_child", args{"name": "default"}, "not a child")
	c.call(t, "destroy_child", args{"name": "big"})
	c.refuses(t, "exec", args{"sandbox": "big", "command": "true"}, "has ended")
	c.call(t, "destroy", args{"sandbox": c.spawn(t, nil).Name})
	c.cli(t, "stop")
	c.refuses(t, "spawn", nil, "spawned 3", `max_total\) is 3`)
	c.call(t, "reset", nil)
	c.spawn(t, nil)

	c.spawn(t, args{"parent": "narrow"})
	c.refuses(t, "spawn", args{"parent": "narrow"}, `total_child_cpus\) of 1`)
	c.call(t, "create", args{"sandbox": "big"})
	ran(t, c.execIn(t, "big", "echo free"), 0, "free\n")
}

func TestChildrenReturnTheBudgetOfAFailedStart(t *testing.T) {
	c := connect(t, host.project(t).With("SANDBOX_MCP_MAX_SANDBOXES=1"))
	c.refuses(t, "spawn", nil, "max_sandboxes")
	matches(t, c.call(t, "children", nil).Text, "0 of 3 at once, 0 of 10 in all")
	equal(t, "sandboxes", c.states(t), map[string]string{"default": "running"})
}

func TestChildrenHaveNoMoreThanTheirParents(t *testing.T) {
	w := newWorld(t)
	home := w.project(t, host, `[network]
allow = ["everyone.test"]
[profiles.default.network]
allow = ["parent.test"]
[spawn.hermits]
child_network_peers = "none"
[spawn.social]
child_network_peers = "all"
child_allow_port_forward = true`)
	person := &person{}
	c := connectAs(t, testkit.Dialer{Elicit: person.elicit}, home)
	c.sh(t, "touch file /var/cache/apt/archives/cached /opt/installed")
	c.spawn(t, args{"name": "kid"})
	c.spawn(t, args{"name": "hermit", "parent": "hermits"})
	c.spawn(t, args{"name": "friend", "parent": "social"})
	reaches := func(from, url string) bool { return c.execIn(t, from, get+url).Exit() == 0 }

	ran(t, c.execIn(t, "kid", "ls -A; ls /var/cache/apt/archives/cached /opt/installed; command -v sandbox-ctl || ls /run/sandbox-ctl.sock"), 2, "")
	c.refuses(t, "reset", args{"sandbox": "kid"}, "child cannot be reset")
	c.refuses(t, "clone", args{"source": "kid", "target": "copy"}, "child cannot be cloned")
	c.refuses(t, "clone", args{"source": "default", "target": "kid"}, "kid")
	c.refuses(t, "snapshot", args{"sandbox": "kid", "snapshot_name": "kept"}, "child cannot be snapshotted")
	c.refuses(t, "restore", args{"sandbox": "kid", "snapshot_name": "host"}, "child cannot be restored")
	c.refuses(t, "create", args{"sandbox": "kid", "memory": "4G"}, "child cannot be resized")
	c.refuses(t, "expose", args{"sandbox": "kid", "port": 8000}, "child_allow_port_forward")

	equal(t, "reaches", []bool{reaches("kid", "https://parent.test"), reaches("kid", "https://everyone.test")}, []bool{true, false})
	c.refuses(t, "request_egress", args{"sandbox": "kid", "host": "once.test", "reason": "none"}, "parent's network")
	person.asks(t, c, "once.test", "once")
	equal(t, "reaches what its parent was granted", reaches("kid", "https://once.test"), true)

	servers := []string{"default", "kid", "hermit", "friend"}
	for _, name := range servers {
		c.call(t, "bg", args{"sandbox": name, "name": "web", "command": "echo -n page >index.html; python3 -um http.server 8000"})
	}
	for _, name := range servers {
		matches(t, c.call(t, "logs", args{"sandbox": name, "name": "web", "until": "Serving", "wait": 40}).Output, "Serving")
	}
	for pair, want := range map[string]bool{
		"kid default": true, "default kid": true, "friend default": true, "default friend": true,
		"kid friend": false, "social kid": false, "hermits hermit": false, "hermit default": false,
	} {
		from, to, _ := strings.Cut(pair, " ")
		equal(t, pair, reaches(from, "http://"+to+":8000"), want)
	}
	equal(t, "forwarded page", curl(t, c.call(t, "expose", args{"sandbox": "friend", "port": 8000}).URL), "page")
}

func TestChildrenOfChildren(t *testing.T) {
	c := connectWith(t, host, "[spawn.default]\nchild_can_spawn = true\nmax_concurrent = 4\nchild_max_cpus = 1\ntotal_child_memory = '4G'")
	c.spawn(t, args{"name": "kid"})
	equal(t, "a grandchild's memory", c.spawn(t, args{"parent": "kid", "name": "first"}).Memory, 256<<20)
	ran(t, c.execIn(t, "kid", "sandbox-ctl spawn --name second"), 0, "second\n")
	c.refuses(t, "spawn", args{"parent": "kid"}, `"kid" has 2 children`)
	c.refuses(t, "spawn", args{"parent": "first"}, "grandchild")
	ran(t, c.execIn(t, "first", "command -v sandbox-ctl"), 1, "")
	c.spawn(t, args{"name": "sibling"})
	c.refuses(t, "spawn", args{"parent": "sibling"}, `"default" has 4 children`)

	equal(t, "children of a child", c.childrenOf(t, "kid"), []string{"first", "second"})
	lacks(t, "the root's list", c.sh(t, "sandbox-ctl list"), "first")
	matches(t, c.execIn(t, "sibling", "sandbox-ctl destroy first").Stderr, "no child")
	c.call(t, "destroy_child", args{"name": "kid"})
	equal(t, "sandboxes", c.states(t), map[string]string{"default": "running", "sibling": "running"})
}

func TestChildrenEnd(t *testing.T) {
	c := connectWith(t, host, "[spawn.default]\nchild_can_spawn = true\n[spawn.brief]\nchild_ttl = '2s'")
	c.call(t, "create", args{"sandbox": "brief"})
	c.sh(t, "true")
	folders := childrenFolders(c.home)
	for how, end := range map[string]func(){
		"reset":   func() { c.call(t, "reset", nil) },
		"destroy": func() { c.call(t, "destroy", args{"sandbox": "default"}) },
		"stop":    func() { c.cli(t, "stop") },
	} {
		c.spawn(t, args{"parent": c.spawn(t, nil).Name})
		end()
		equal(t, "sandboxes after "+how, len(c.states(t)), 2)
		equal(t, "folders after "+how, childrenFolders(c.home), folders)
	}

	parent := childrenKeeper(t, c.home, func() { c.sh(t, "true") })
	orphan := childrenKeeper(t, c.home, func() { c.spawn(t, nil) }).Tree()
	c.spawn(t, args{"parent": "brief"})
	c.Kill()
	parent.Kill()
	testkit.Check(t, testkit.AwaitEnd(orphan))
	eventually(t, "the end of every child", func() bool { return len(c.home.Keepers()) == 1 && childrenFolders(c.home) == folders })
	equal(t, "sandboxes", connect(t, c.home).states(t), map[string]string{"default": "stopped", "brief": "running"})
}

func TestChildrenOnAnAllowedImage(t *testing.T) {
	image, err := busyboxImage()
	testkit.Check(t, err)
	c := connectWith(t, host, fmt.Sprintf("[spawn.default]\nallowed_images = [%q]", image))
	c.refuses(t, "spawn", args{"image": "host"}, "allowed_images")
	matches(t, c.sh(t, "sandbox-ctl run -- busybox"), "BusyBox")
}
