package sandbox

import (
	"cmp"
	"reflect"
	"slices"
	"sync"
	"time"

	"sandbox-mcp/sandbox/keeper"
)

// While runs come faster than the pool refills, machines are booted ahead of them, side by side.
const (
	bootsAhead = 2
	burstGap   = 2 * time.Second // a longer pause ends a burst
)

// ahead is the machines that were started for a burst's next runs.
type ahead struct {
	mu       sync.Mutex
	boots    []*boot
	lastMiss time.Time
	idle     *time.Timer
}

// boot is a spare that may not be ready yet.
type boot struct {
	spare // its lease is nil if it failed, or was never started
	ready chan struct{}
}

func (b *boot) drop() {
	if <-b.ready; b.lease != nil {
		b.lease.Close()
	}
}

// bootForRun returns a spare from the pool, or one that is booting, or else only an id.
func (m *Manager) bootForRun(plan keeper.Plan) *boot {
	b := &boot{ready: make(chan struct{})}
	close(b.ready)
	if b.id, b.dir, b.lease = m.pool.take(plan); b.lease != nil {
		return b
	}
	b.id = newID()
	return cmp.Or(m.nextAhead(plan), b)
}

// nextAhead takes the oldest boot for plan, if there is one, and in a burst starts more.
func (m *Manager) nextAhead(plan keeper.Plan) (next *boot) {
	serving := m.pool.serving()
	if serving == nil || m.Config.Pool == 0 || len(plan.Seed) > 0 {
		return nil
	}
	a := &m.runs.ahead
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.boots, func(b *boot) bool { return reflect.DeepEqual(b.plan, plan) }); i >= 0 {
		next = a.boots[i]
		a.boots = slices.Delete(a.boots, i, i+1)
	}
	for time.Since(a.lastMiss) < burstGap && len(a.boots) < bootsAhead {
		b := &boot{spare: spare{id: newID(), plan: plan}, ready: make(chan struct{})}
		a.boots = append(a.boots, b)
		go func() {
			defer close(b.ready)
			_ = m.startSpare(serving, &b.spare) // the run then starts its own, and hears why
		}()
	}
	if a.lastMiss = time.Now(); a.idle == nil {
		a.idle = time.AfterFunc(burstGap, a.dropAll)
	}
	a.idle.Reset(burstGap)
	return next
}

func (a *ahead) dropAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, b := range a.boots {
		go b.drop()
	}
	a.boots = nil
}
