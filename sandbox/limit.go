package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/hostmem"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/sandbox/keeper"
)

// startingMemory is about what a machine uses once it has booted.
func startingMemory(plan keeper.Plan) int64 {
	if plan.Driver.Isolation() == config.VM {
		return 96 << 20
	}
	return 16 << 20
}

// limitError says that the host is at its limit.
type limitError struct {
	reason  string
	passing bool // some sandbox is about to make room
}

func (e *limitError) Error() string { return e.reason }

// admit counts the sandbox with that id towards the host's limit, stopping idle
// ones to make room. It counts until seat is closed and its keeper has ended.
func (p *Project) admit(ctx context.Context, id string, plan keeper.Plan) (seat io.Closer, err error) {
	return p.admitBy(ctx, id, plan, time.Now().Add(time.Second))
}

// admitBy waits until deadline for sandboxes that are about to end, before it stops any.
func (p *Project) admitBy(ctx context.Context, id string, plan keeper.Plan, deadline time.Time) (io.Closer, error) {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		seat, err := p.tryAdmit(ctx, id, startingMemory(plan), time.Now().Before(deadline))
		if full, ok := err.(*limitError); !ok || !full.passing { //nolint:errorlint // it is never wrapped here
			return seat, err
		}
		progress.Step(ctx, "Waiting for room on the host")
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (p *Project) tryAdmit(ctx context.Context, id string, memory int64, mayWait bool) (io.Closer, error) {
	lock, err := hostfs.Lock(ctx, p.path("seats.lock"))
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	total, usedByAll := hostmem.Host()
	h := host{limit: p.Config.Limit, need: memory}
	h.limit.Memory = cmp.Or(h.limit.Memory, config.Size(total/4*3)&^(1<<20-1))
	// Each step bounds the sandboxes' use more closely, and costs more than the one before.
	ids := p.seats(id)
	if h.count, h.memory = len(ids), usedByAll; !h.hasRoom() {
		ids = p.taken(ids)
		h.count, h.memory = len(ids), min(usedByAll, p.measured.recent(len(ids), memory))
	}
	if !h.hasRoom() {
		h.memory = sumMemory(p.census(ctx, ids, false), memory)
		p.measured.set(h.memory)
	}
	if !h.hasRoom() {
		if err := p.makeRoom(ctx, h, ids, mayWait); err != nil {
			return nil, err
		}
	}
	return hostfs.LockShared(ctx, p.dir(id).Seat(p.Config.Paths.State))
}

// host is the sandboxes that run, as against the limit, and the memory that one more needs.
type host struct {
	limit        config.HostLimit
	count        int
	memory, need int64
}

func (h host) hasRoom() bool {
	return h.count < h.limit.Sandboxes && (h.count == 0 || h.memory+h.need <= int64(h.limit.Memory))
}

func (h host) refusal() *limitError {
	const wayOut = "; end a job, forward or child that keeps one busy, `destroy` one, or have a person raise the setting"
	if h.count >= h.limit.Sandboxes {
		return &limitError{reason: fmt.Sprintf("this host runs %d sandboxes, its limit (max_sandboxes) is %d, and too few are idle to make room"+wayOut, h.count, h.limit.Sandboxes)}
	}
	return &limitError{reason: fmt.Sprintf("this host's %d sandboxes use %v of memory and one more needs %v, its limit (max_total_memory) is %v, and too few are idle to make room"+wayOut,
		h.count, config.Size(h.memory>>20<<20), config.Size(h.need), h.limit.Memory)}
}

// seats lists the ids that have a seat or had one, but for own.
func (m *Manager) seats(own string) []string {
	dir, err := os.Open(keeper.SeatsDir(m.Config.Paths.State))
	if err != nil {
		return nil
	}
	defer dir.Close()
	ids, _ := dir.Readdirnames(0)
	return slices.DeleteFunc(ids, func(id string) bool { return id == own })
}

// taken removes the seats that nothing holds, and returns the rest. It needs the seats' lock.
func (m *Manager) taken(ids []string) []string {
	return slices.DeleteFunc(ids, func(id string) bool {
		seat := m.dir(id).Seat(m.Config.Paths.State)
		if hostfs.Held(seat) {
			return false
		}
		os.Remove(seat)
		return true
	})
}

// occupant is a sandbox that has a seat.
type occupant struct {
	id string
	keeper.Load
}

func (m *Manager) census(ctx context.Context, ids []string, withIdleness bool) []occupant {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	occupants := make([]occupant, len(ids))
	var asking errgroup.Group
	asking.SetLimit(32)
	for i, id := range ids {
		asking.Go(func() (err error) {
			occupants[i].id = id
			occupants[i].Load, err = m.dir(id).Load(ctx, withIdleness)
			return err
		})
	}
	_ = asking.Wait() // a keeper that does not answer is neither idle nor about to end
	return occupants
}

func sumMemory(occupants []occupant, unknown int64) (sum int64) {
	for _, o := range occupants {
		sum += cmp.Or(o.Memory, unknown)
	}
	return sum
}

// measurement spares a burst of starts on a crowded host from each asking every keeper.
type measurement struct {
	mu     sync.Mutex
	at     time.Time
	memory int64
}

func (m *measurement) set(memory int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.at, m.memory = time.Now(), memory
}

// recent returns the memory in use if it was just measured, having added one more start's, and else more than any limit.
func (m *measurement) recent(sandboxes int, start int64) int64 {
	const crowd, unknown = 16, 1 << 62
	m.mu.Lock()
	defer m.mu.Unlock()
	if sandboxes <= crowd || time.Since(m.at) > 2*time.Second {
		return unknown
	}
	m.memory += start
	return m.memory
}

// makeRoom stops the longest idle sandboxes, but none if all of them would not be enough.
func (p *Project) makeRoom(ctx context.Context, h host, ids []string, mayWait bool) error {
	occupants := p.census(ctx, ids, true)
	h.memory = sumMemory(occupants, h.need)
	if h.hasRoom() {
		return nil
	}
	if mayWait && slices.ContainsFunc(occupants, func(o occupant) bool { return o.Passing }) {
		return &limitError{passing: true}
	}
	idle := slices.DeleteFunc(occupants, func(o occupant) bool { return o.IdleSince.IsZero() })
	slices.SortFunc(idle, func(a, b occupant) int { return a.IdleSince.Compare(b.IdleSince) })
	best := h
	if best.count, best.memory = h.count-len(idle), h.memory-sumMemory(idle, h.need); !best.hasRoom() {
		return h.refusal()
	}
	for _, o := range idle {
		if !p.evict(ctx, o) {
			continue
		}
		if h.count, h.memory = h.count-1, h.memory-o.Memory; h.hasRoom() {
			return nil
		}
	}
	return h.refusal()
}

// evict passes over a sandbox that another call is starting or changing.
func (p *Project) evict(ctx context.Context, o occupant) bool {
	lock, err := hostfs.TryLock(p.Project(o.Key.Project).nameLock(o.Key.Name))
	if err != nil {
		return false
	}
	defer lock.Close()
	if stopped, err := p.dir(o.id).StopIfIdle(ctx); !stopped || err != nil {
		return false
	}
	which := "a sandbox of another project"
	if o.Key.Project == p.Dir {
		which = fmt.Sprintf("the sandbox %q", o.Key.Name)
	}
	notes.Addf(ctx, "The host was at its limit, so %s, idle for longest, was stopped. It keeps its files and starts on its next use.", which)
	return true
}
