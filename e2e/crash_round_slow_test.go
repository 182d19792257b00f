//go:build slow && linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/state"
)

// crashRound is the calls around one kill. Most processes are idle at any
// moment, so the kill is aimed at a random call, and a random point within it.
type crashRound struct {
	*crashWorld
	number int
	boxes  []*crashBox // the last is the one that clones go to
	inVMs  bool

	callsLeft atomic.Int64
	due       chan crashCall // gets the call that brings callsLeft to zero
	killed    atomic.Bool
	failure   atomic.Pointer[error]
}

type crashCall struct {
	server        int
	kind, sandbox string
}

func (r *crashRound) random(stream int) *rand.Rand {
	return rand.New(rand.NewPCG(*crashSeed, uint64(r.number)<<8|uint64(stream)))
}

func (r *crashRound) play() {
	random := r.random(len(r.servers))
	r.story = []string{fmt.Sprint("round ", r.number)}
	r.callsLeft.Store(1 + random.Int64N(6))
	kind := []string{"server", "keeper", "machine"}[random.IntN(3)]
	victims := r.victims(kind)
	var callers sync.WaitGroup
	for i, server := range r.servers {
		callers.Go((&crashCaller{r, server.client, i, r.random(i)}).run)
	}
	call := <-r.due
	var delay time.Duration
	r.locked(func() { delay = time.Duration(random.Float64() * float64(r.took[call.kind])) })
	if time.Sleep(delay); delay > 10*time.Millisecond { // a shorter call would end during the search
		victims = r.victims(kind)
	}
	r.kill(kind, victims, call, random)
	callers.Wait()
	if failure := r.failure.Load(); failure != nil {
		r.must(*failure)
	}
	r.check(call.server, r.boxes)
}

// crashVictim is a keeper or its machine.
type crashVictim struct {
	testkit.Process
	dir, sandbox string // a spare, a run or an errand has no name
}

// victims lists the installation's keepers or machines by process id, so mostly the oldest first.
func (r *crashRound) victims(kind string) (victims []crashVictim) {
	if kind == "server" {
		return nil
	}
	records, _ := state.Sandboxes.List(r.t.Context(), r.store(), "") // the check reports a failure
	all := crashDescendants()
	for _, keeper := range all {
		machine, isVM := crashMachine(keeper, all)
		if !r.isKeeper(keeper) || isVM != r.inVMs || kind == "machine" && machine.PID == 0 {
			continue
		}
		victim := crashVictim{Process: keeper, dir: keeper.Args[2]}
		if kind == "machine" {
			victim.Process = machine
		}
		if i := slices.IndexFunc(records, func(s state.Sandbox) bool { return s.ID == filepath.Base(victim.dir) }); i >= 0 {
			victim.sandbox = records[i].Name
		}
		victims = append(victims, victim)
	}
	slices.SortFunc(victims, func(a, b crashVictim) int { return a.PID - b.PID })
	return victims
}

// kill takes the call's sandbox or else the newest, which may be working for the call. With no victims it takes the call's server.
func (r *crashRound) kill(kind string, victims []crashVictim, call crashCall, random *rand.Rand) {
	victims = slices.DeleteFunc(victims, func(v crashVictim) bool { return !v.Alive() })
	r.killed.Store(true)
	if len(victims) == 0 {
		kind = "server"
		r.tell("KILL server %d", call.server)
		r.servers[call.server].Kill()
	} else {
		i := slices.IndexFunc(victims, func(v crashVictim) bool { return v.sandbox != "" && v.sandbox == call.sandbox })
		if i < 0 || random.IntN(3) == 0 {
			i = len(victims) - 1
		}
		victims[i].Kill()
		r.tell("KILL %s of %q in %s", kind, victims[i].sandbox, victims[i].dir)
		r.must(testkit.AwaitEnd([]testkit.Process{victims[i].Process}))
	}
	if r.inVMs {
		kind += " among VMs"
	}
	r.locked(func() { r.tally["killed "+kind]++ })
}
