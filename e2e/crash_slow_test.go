//go:build slow && linux

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

var (
	crashKills = flag.Int("kills", 50, "how many processes TestSlowCrashes kills")
	crashSeed  = flag.Uint64("seed", 1, "the seed of TestSlowCrashes")
)

const crashSettings = `isolation = "container"
image = %q
cpus = 1
memory = "256M"
pool = 1
max_output = 1000000
%s
[profiles.vm]
isolation = "vm"
[profiles.vm-copy]
isolation = "vm"

[spawn.first]
max_concurrent = 2
max_total = 1000
[spawn.vm]
max_concurrent = 1
max_total = 1000
child_max_memory = "256M"
`

// TestSlowCrashes makes random calls from three servers at once, and kills a
// server, a keeper or a machine in the midst of them. The seed fixes the calls
// and the kinds of victim, though not how the calls interleave.
func TestSlowCrashes(t *testing.T) {
	testkit.Check(t, testkit.NeedVM())
	image, err := busyboxImage()
	testkit.Check(t, err)
	w := &crashWorld{t: t, model: newCrashModel(), ports: []int{freePort(t), freePort(t)}, tally: map[string]int{}, took: map[string]time.Duration{}}
	w.adoptOrphans()
	w.home = newHome(t, testkit.Options{Config: fmt.Sprintf(crashSettings, image, allowing(registry.Host))})
	for i := range w.servers {
		w.startServer(i)
		t.Cleanup(func() { testkit.Check(t, w.servers[i].Close()) })
	}
	containers := []*crashBox{{name: "first", spawns: true}, {name: "second"}, {name: "copy", isCopy: true}}
	vms := []*crashBox{containers[1], {name: "vm", spawns: true}, {name: "vm-copy", isCopy: true}}
	all := slices.Concat(containers, vms[1:])
	w.check(0, all)

	start := time.Now()
	for kill := 1; kill <= *crashKills; kill++ {
		r := &crashRound{crashWorld: w, number: kill, boxes: containers, due: make(chan crashCall, 1)}
		if r.inVMs = kill%10 == 0; r.inVMs {
			r.boxes = vms
		}
		r.play()
		if kill%100 == 0 {
			w.must(os.Chtimes(filepath.Dir(w.home.Command().Path), time.Time{}, time.Now())) // or other tests drop the binary as unused
			t.Logf("%d kills in %v", kill, time.Since(start).Round(time.Second))
		}
	}
	w.check(0, all)
	t.Logf("seed %d, %d kills in %v: %v", *crashSeed, *crashKills, time.Since(start).Round(time.Second), w.tally)
}

// crashWorld is an installation, its servers, and what they have acknowledged.
type crashWorld struct {
	t       *testing.T
	home    *testkit.Home
	servers [3]crashServer
	started int   // servers
	ports   []int // to expose
	crashOrphans

	mu    sync.Mutex // also guards what the boxes hold
	model crashModel
	tally map[string]int
	took  map[string]time.Duration // by the last call of each kind
	story []string                 // of the present round
}

type crashServer struct {
	*client
	tag string // a variable that its keepers inherit
}

func (w *crashWorld) startServer(i int) {
	w.started++
	tag := fmt.Sprintf("CRASH_SERVER=%d.", w.started)
	c, err := testkit.Connect(w.home.With(tag).Command())
	w.must(err)
	w.servers[i] = crashServer{&client{c, w.home}, tag}
	_, err = testkit.Succeeded(w.servers[i].try(w.t.Context(), "list_all", nil))
	w.must(err)
}

func (w *crashWorld) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *crashWorld) tell(format string, a ...any) {
	w.locked(func() { w.story = append(w.story, time.Now().Format("05.000 ")+fmt.Sprintf(format, a...)) })
}

// must ends the test with the story of the round.
func (w *crashWorld) must(err error) {
	if w.t.Helper(); err != nil {
		w.t.Fatalf("seed %d: %v\n%s", *crashSeed, err, strings.Join(w.story, "\n"))
	}
}

// check follows a kill. It replaces one server, which may be the victim,
// because it is a server's start that sweeps the state folder.
func (w *crashWorld) check(replaced int, boxes []*crashBox) {
	w.t.Helper()
	c := w.servers[(replaced+1)%len(w.servers)].client
	for _, box := range boxes {
		w.must(w.checkBox(c, box))
	}
	w.must(w.checkSnapshots(c))
	w.must(w.servers[replaced].Close())
	w.servers[replaced].tag = ""
	w.must(testkit.Poll(w.checkProcesses))
	w.startServer(replaced)
	for _, box := range boxes {
		w.must(testkit.Poll(func() error { return w.checkBudget(c, box) }))
	}
	w.must(testkit.Poll(w.checkHost))
}
