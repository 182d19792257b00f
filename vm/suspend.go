package vm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sandbox-mcp/internal/wire"
)

const (
	freezePatience = 2 * time.Minute // it includes writing out a VM's disks
	thawPatience   = 30 * time.Second
)

// suspension counts those who want a guest still.
type suspension struct {
	mu      sync.Mutex
	holders int
	frozen  *wire.Stream // the processes stay frozen while it is open
}

// Suspend keeps the guest's processes still until resume is called, once. A VM
// writes out its disks and then stops altogether. Suspensions may overlap.
func (g *Guest) Suspend(ctx context.Context) (resume func() error, err error) {
	s := &g.suspension
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.frozen == nil {
		if s.frozen, err = g.halt(ctx); err != nil {
			return nil, err
		}
	}
	s.holders++
	return func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.holders--; s.holders > 0 {
			return nil
		}
		return g.proceed(context.Background())
	}, nil
}

func (g *Guest) halt(ctx context.Context) (*wire.Stream, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, freezePatience, fmt.Errorf("its processes did not stop within %v", freezePatience))
	defer cancel()
	pauser, ok := g.Machine.(Pauser)
	if !ok {
		return wire.Freeze.Open(ctx, g, wire.None{})
	}
	frozen, err := wire.Hold.Open(ctx, g, wire.None{})
	if err != nil {
		return nil, err
	}
	if err := pauser.Pause(); err != nil {
		frozen.Close()
		return nil, err
	}
	return frozen, nil
}

// proceed sets the clock before any process can read it. It needs the suspension's lock.
func (g *Guest) proceed(ctx context.Context) (err error) {
	frozen := g.suspension.frozen
	if g.suspension.frozen = nil; frozen == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, thawPatience)
	defer cancel() // which closes the stream
	context.AfterFunc(ctx, func() { frozen.Close() })
	if pauser, ok := g.Machine.(Pauser); ok {
		if err := pauser.Resume(); err != nil {
			return err
		}
		_, err = wire.SetClock.Call(ctx, g, time.Now())
	}
	ended := frozen.CloseWrite()
	_, thawed := frozen.Wait()
	return errors.Join(err, ended, thawed)
}

// endSuspension lets the processes go on, whoever wants them still.
func (g *Guest) endSuspension(ctx context.Context) {
	g.suspension.mu.Lock()
	defer g.suspension.mu.Unlock()
	_ = g.proceed(ctx) // the next call meets the same failure
}

// SetClock gives a VM the host's time, unless it is suspended: then resuming does.
func (g *Guest) SetClock(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, thawPatience)
	defer cancel()
	g.suspension.mu.Lock()
	defer g.suspension.mu.Unlock()
	if g.suspension.frozen != nil {
		return nil
	}
	_, err := wire.SetClock.Call(ctx, g, time.Now())
	return err
}
