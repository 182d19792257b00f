package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

const childrenModelPolicy = `[spawn.default]
max_concurrent = 6
max_total = 14
total_child_cpus = 100
total_child_memory = "1536M"
child_can_spawn = true
child_ttl = "1h"
`

// childrenLimits is childrenModelPolicy for the root, and halved for a child. Memory is in MiB.
func childrenLimits(owner string) (concurrent, total int, memory int64) {
	if owner == "default" {
		return 6, 14, 1536
	}
	return 3, 7, 768
}

// childrenModel is what must be so, going only by the replies that callers got.
type childrenModel struct {
	running map[string]childInfo
	spawned map[string]int
}

func (m *childrenModel) add(child childInfo) {
	m.running[child.Name] = child
	for _, owner := range slices.Compact([]string{child.Parent, "default"}) {
		m.spawned[owner]++
	}
}

func (m *childrenModel) end(name string) {
	for _, child := range m.running {
		if child.Name == name || child.Parent == name || name == "default" {
			delete(m.running, child.Name)
		}
	}
}

// fits reports whether the budgets of parent and root hold that many more children, with that much memory.
func (m *childrenModel) fits(parent string, more int, memory int64) bool {
	for _, owner := range []string{parent, "default"} {
		count, used := more, memory
		for _, child := range m.running {
			if child.Parent == owner || owner == "default" {
				count, used = count+1, used+child.Memory>>20
			}
		}
		if concurrent, total, most := childrenLimits(owner); count > concurrent || m.spawned[owner]+more > total || used > most {
			return false
		}
	}
	return true
}

// childrenWorld is two servers and the guests of one project.
type childrenWorld struct {
	childrenModel
	t       *testing.T
	random  *rand.Rand
	servers [2]*client
	names   int
}

// childrenAttempt is one request for a child, and its outcome.
type childrenAttempt struct {
	childInfo
	server    *client
	fromGuest bool
	refusal   string
	err       error
}

func (a *childrenAttempt) run(t *testing.T) {
	tool, request := "spawn", args{"parent": a.Parent, "name": a.Name, "memory": fmt.Sprint(a.Memory)}
	if a.fromGuest {
		tool, request = "exec", args{"sandbox": a.Parent, "command": fmt.Sprint("sandbox-ctl spawn --name ", a.Name, " --memory ", a.Memory)}
	}
	var r *testkit.Result
	if r, a.err = a.server.try(t.Context(), tool, request); a.err == nil && (r.IsError || r.Exit() > 0) {
		a.refusal = r.Text
	}
}

func (w *childrenWorld) sortedNames(keep func(childInfo) bool) (names []string) {
	for name, child := range w.running {
		if keep(child) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (w *childrenWorld) newAttempt() *childrenAttempt {
	parents := append(w.sortedNames(func(c childInfo) bool { return c.Parent == "default" }), "default", "default")
	w.names++
	return &childrenAttempt{
		childInfo: childInfo{Name: fmt.Sprint("c", w.names), Parent: parents[w.random.IntN(len(parents))], Memory: int64(128+64*w.random.IntN(3)) << 20},
		server:    w.servers[w.random.IntN(2)], fromGuest: w.random.IntN(2) == 0,
	}
}

// race spawns from everywhere at once. Nothing ends meanwhile, so a refusal must still be right afterwards.
func (w *childrenWorld) race() {
	attempts := make([]*childrenAttempt, 3+w.random.IntN(5))
	var all sync.WaitGroup
	for i := range attempts {
		attempts[i] = w.newAttempt()
		all.Go(func() { attempts[i].run(w.t) })
	}
	all.Wait()
	for _, a := range attempts {
		if testkit.Check(w.t, a.err); a.refusal == "" {
			w.add(a.childInfo)
		}
	}
	for _, a := range attempts {
		if a.refusal != "" && w.fits(a.Parent, 1, a.Memory>>20) || !w.fits(a.Parent, 0, 0) {
			w.t.Fatalf("%+v is at odds with %+v", a, w.childrenModel)
		}
	}
}

// killServer kills one as it spawns. The child either runs and counts, or does neither.
func (w *childrenWorld) killServer() {
	a := w.newAttempt()
	a.server, a.fromGuest = w.servers[0], false
	var spawning sync.WaitGroup
	spawning.Go(func() { a.run(w.t) })
	time.Sleep(time.Duration(w.random.IntN(40)) * time.Millisecond)
	a.server.Kill()
	spawning.Wait()
	w.servers[0] = connect(w.t, a.server.home)
	r, err := w.servers[0].try(w.t.Context(), "env", args{"sandbox": a.Name}) // waits for a start, and makes none
	if testkit.Check(w.t, err); !r.IsError {
		w.add(a.childInfo)
	} else if a.err == nil && a.refusal == "" {
		w.t.Fatalf("%s was acknowledged, but %v", a.Name, r)
	}
}

// killChild kills the keeper of a child that is spawned for that.
func (w *childrenWorld) killChild() {
	a := w.newAttempt()
	if !w.fits(a.Parent, 1, a.Memory>>20) {
		return
	}
	a.server.sh(w.t, "true") // or the new keeper might be the root's
	tree := childrenKeeper(w.t, a.server.home, func() { a.run(w.t) }).Tree()
	tree[0].Kill()
	testkit.Check(w.t, testkit.AwaitEnd(tree))
	w.add(a.childInfo)
	w.end(a.Name)
}

func (w *childrenWorld) endSome() {
	for _, name := range w.sortedNames(func(childInfo) bool { return true }) {
		if _, runs := w.running[name]; w.random.IntN(3) == 0 && runs {
			w.servers[w.random.IntN(2)].call(w.t, "destroy_child", args{"name": name})
			w.end(name)
		}
	}
	if _, total, _ := childrenLimits("default"); w.spawned["default"] == total {
		w.servers[1].call(w.t, "reset", nil)
		w.end("default")
		clear(w.spawned)
	}
}

func (w *childrenWorld) check() {
	c := w.servers[w.random.IntN(2)]
	budget := fmt.Sprintf("%d of 6 at once, %d of 14 in all", len(w.running), w.spawned["default"])
	eventually(w.t, budget, func() bool { return strings.Contains(c.call(w.t, "children", nil).Text, budget) })
	listed := map[string]childInfo{}
	for _, s := range decode[struct{ Sandboxes []childInfo }](w.t, c.call(w.t, "list_all", nil).Structured).Sandboxes {
		if s.Parent != "" {
			listed[s.Name] = childInfo{Name: s.Name, Parent: s.Parent, Memory: s.Memory}
		}
	}
	equal(w.t, "children", listed, w.running)
}

func childrenCheckModel(t *testing.T, seed uint64, rounds int) {
	t.Log("seed", seed)
	first := connectWith(t, host, childrenModelPolicy)
	first.sh(t, "true")
	folders := childrenFolders(first.home)
	w := &childrenWorld{
		childrenModel: childrenModel{map[string]childInfo{}, map[string]int{}},
		t:             t, random: rand.New(rand.NewPCG(seed, 0)), servers: [2]*client{first, connect(t, first.home)},
	}
	for range rounds {
		for _, step := range []func(){w.race, w.endSome, w.killServer, w.killChild, w.endSome} {
			step()
			w.check()
		}
	}
	w.servers[0].call(t, "reset", nil)
	eventually(t, "no keeper or folder of a child", func() bool { return len(first.home.Keepers()) == 0 && childrenFolders(first.home) <= folders })
}

func TestChildrenBudgetsHoldUnderRacesAndKills(t *testing.T) { childrenCheckModel(t, 1, 6) }
