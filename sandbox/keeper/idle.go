package keeper

import (
	"context"
	"sync"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
)

// activity counts the calls under way, and times the quiet between them.
type activity struct {
	mu     sync.Mutex
	calls  int
	last   time.Time
	ttl    time.Duration
	timer  *time.Timer
	closed bool
}

// begin fails once the keeper is stopping, so that the caller turns to the next one.
func (a *activity) begin() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return wire.ErrUndelivered
	}
	a.calls++
	return nil
}

// end finishes a call. One that only looked at the sandbox does not count as use.
func (a *activity) end(used bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.calls--; used {
		a.last = time.Now()
	}
}

// close refuses further calls, and reports whether it did.
func (a *activity) close(onlyIfQuiet bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = a.closed || !onlyIfQuiet || a.calls == 0
	return a.closed
}

func (a *activity) setTTL(ttl time.Duration, check func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer == nil {
		a.ttl, a.last, a.timer = ttl, time.Now(), time.AfterFunc(ttl/checksPerTTL, check)
	} else if a.ttl != ttl {
		a.ttl = ttl
		a.timer.Reset(0)
	}
}

// checksPerTTL is how finely a client's leaving is timed.
const checksPerTTL = 8

// checkIdle stops the keeper once it has been unused for its time to live.
// Jobs, forwards and children count as use while the project has a client.
func (k *keeper) checkIdle() {
	wanted := hostfs.Held(k.identity.ProjectDir.ClientsLock()) && k.hasWork(context.Background())
	a := &k.activity
	a.mu.Lock()
	defer a.mu.Unlock()
	if wanted {
		a.last = time.Now()
	}
	left := a.ttl - time.Since(a.last)
	switch {
	case left > 0:
		a.timer.Reset(min(left, a.ttl/checksPerTTL))
	case a.calls > 0:
		a.timer.Reset(a.ttl / checksPerTTL)
	default:
		a.closed = true
		k.stop()
	}
}

// hasWork reports whether stopping would end a job, a forward, a child or a pause.
func (k *keeper) hasWork(ctx context.Context) bool {
	select {
	case <-k.booted:
	default:
		return true
	}
	if k.bootErr != nil {
		return false
	}
	if k.pause.on.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	jobs, _ := wire.Jobs.Call(ctx, k.guest, wire.None{}) // a guest that does not answer has no claim
	return len(jobs) > 0 || len(k.forwards.list()) > 0 || k.hasChildren(ctx)
}
