package sandbox

import (
	"cmp"
	"context"
	"io"
	"reflect"
	"slices"
	"sync"
	"time"

	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
)

// spare is a booted machine with blank volumes and no name. It ends when its lease is closed.
type spare struct {
	id    string
	dir   keeper.Dir
	plan  keeper.Plan
	lease io.Closer
}

// pool is a server's spares. Until it is warmed it is empty, and stays so.
type pool struct {
	mu     sync.Mutex
	spares []spare
	wanted chan struct{} // asks for a refill
	ctx    context.Context
	cancel context.CancelFunc
}

// refillDelay lets the call that took a spare finish before a boot competes with it.
const refillDelay = 30 * time.Millisecond

// Warm keeps the pool full in the background, until Close. Call it at most once.
func (m *Manager) Warm() {
	ctx, cancel := context.WithCancel(context.Background())
	wanted := make(chan struct{}, 1)
	m.pool.mu.Lock()
	m.pool.wanted, m.pool.ctx, m.pool.cancel = wanted, ctx, cancel
	m.pool.mu.Unlock()
	go func() {
		if m.store.Check(ctx) == nil {
			m.sweepChildren(ctx)
			m.sweep()
		}
	}()
	go func() {
		for {
			// What stops a spare also stops the next sandbox, whose caller hears of it.
			if m.Config.Pool > 0 && m.addSpare(ctx) {
				continue
			}
			select {
			case <-wanted:
				time.Sleep(refillDelay)
			case <-ctx.Done():
				return
			}
		}
	}()
}

// addSpare reports whether it added one. It never pulls: an image is fetched on its first use.
func (m *Manager) addSpare(ctx context.Context) bool {
	driver, err := m.drivers.Choose(ctx, m.Config.Isolation)
	if err != nil || m.store.Check(ctx) != nil {
		return false
	}
	hold, err := m.blobs.Hold(ctx)
	if err != nil {
		return false
	}
	defer hold.Close()
	record := state.Sandbox{Driver: string(driver)}
	if record.Image, record.Digest, err = m.findImage(ctx, cmp.Or(m.Config.Image, driver.DefaultImage())); err != nil {
		return false
	}
	s := spare{id: newID()}
	if s.plan, _, err = m.plan(ctx, record); err != nil || m.pool.keepOnly(s.plan) >= m.Config.Pool {
		return false
	}
	if len(s.plan.Seed) > 0 || m.startSpare(ctx, &s) != nil { // a spare's volumes are blank
		return false
	}
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	if ctx.Err() != nil {
		s.lease.Close()
		return false
	}
	m.pool.spares = append(m.pool.spares, s)
	return true
}

// startSpare boots a spare that has its id and plan.
func (m *Manager) startSpare(ctx context.Context, s *spare) error {
	hold, err := m.blobs.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Close()
	s.dir = m.dir(s.id)
	c, lease, err := s.dir.Start(ctx, s.plan, nil)
	if err != nil {
		return err
	}
	s.lease = lease
	return c.Close()
}

// serving returns a context that ends with the pool, or nil if it was never warmed.
func (p *pool) serving() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ctx
}

// keepOnly ends the spares that have died or are for another plan, and counts the rest.
func (p *pool) keepOnly(plan keeper.Plan) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spares = slices.DeleteFunc(p.spares, func(s spare) bool {
		stale := !reflect.DeepEqual(s.plan, plan) || !s.dir.Running()
		if stale {
			s.lease.Close()
		}
		return stale
	})
	return len(p.spares)
}

// claim takes a spare for plan, if there is one. The caller attaches to it, then closes lease.
func (p *pool) claim(plan keeper.Plan) (id string, lease io.Closer) {
	if id, dir, lease := p.take(plan); lease != nil {
		if dir.Claim() == nil {
			return id, lease
		}
		lease.Close()
	}
	return "", nil
}

// take is claim that leaves the folder marked for removal with its keeper.
func (p *pool) take(plan keeper.Plan) (id string, dir keeper.Dir, lease io.Closer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, s := range p.spares {
		if reflect.DeepEqual(s.plan, plan) && s.dir.Running() {
			p.spares = slices.Delete(p.spares, i, i+1)
			return s.id, s.dir, s.lease
		}
	}
	return "", "", nil
}

func (p *pool) refill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.wanted <- struct{}{}:
	default:
	}
}

// Spares returns how many spares are ready.
func (m *Manager) Spares() (ready int) {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	for _, s := range m.pool.spares {
		if s.dir.Running() {
			ready++
		}
	}
	return ready
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cancel != nil {
		p.cancel()
	}
	for _, s := range p.spares {
		s.lease.Close()
	}
	p.spares = nil
}
