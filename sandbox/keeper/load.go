package keeper

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"sandbox-mcp/internal/hostmem"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/state"
	"sandbox-mcp/vm/drivers"
)

// load takes whether to find out if the sandbox is idle, which means asking its guest.
const load wire.Op[bool, Load] = "load"

// Load is what a sandbox takes of the host.
type Load struct {
	Key    state.Key
	Memory int64
	// Passing says that the machine is starting, stopping or a throwaway.
	Passing bool
	// IdleSince is set if that was asked, and stopping would lose nothing.
	IdleSince time.Time
}

// SeatsDir has a file for each sandbox that counts towards the host's limit. It
// is named as the sandbox's folder is, and means nothing unless its lock is held.
func SeatsDir(stateDir string) string { return filepath.Join(stateDir, "seats") }

// Seat is the sandbox's file in SeatsDir.
func (d Dir) Seat(stateDir string) string {
	return filepath.Join(SeatsDir(stateDir), filepath.Base(string(d)))
}

// Load asks the keeper. One that does not listen is starting or stopping.
func (d Dir) Load(ctx context.Context, withIdleness bool) (Load, error) {
	l, err := ask(ctx, d, load, withIdleness)
	if errors.Is(err, ErrNotRunning) || err != nil && ctx.Err() == nil {
		return Load{Passing: true}, nil
	}
	return l, err
}

// StopIfIdle is Stop for a sandbox with no call, job, forward or child, and reports whether it was one.
func (d Dir) StopIfIdle(ctx context.Context) (bool, error) {
	if !d.askToStop(ctx, stopRequest{OnlyIfIdle: true}) {
		return false, nil
	}
	return true, d.Stop(ctx)
}

func (k *keeper) load(ctx context.Context, withIdleness bool) (Load, error) {
	identity := k.family.settled.Load()
	k.activity.mu.Lock()
	last, calls, closed := k.activity.last, k.activity.calls, k.activity.closed
	k.activity.mu.Unlock()
	if identity == nil || closed {
		return Load{Passing: true}, nil
	}
	l := Load{Key: identity.Key, Memory: k.memoryUsed(ctx), Passing: identity.Throwaway}
	if withIdleness && calls == 0 && !identity.disposable() && !k.plan.Errand && !k.hasWork(ctx) {
		l.IdleSince = last
	}
	return l, nil
}

// memoryUsed takes the guest's word only where the machine is not among this
// process's descendants, and then for no more than its ceiling.
func (k *keeper) memoryUsed(ctx context.Context) int64 {
	used, known := hostmem.Tree(os.Getpid())
	if known && k.plan.Driver != drivers.Docker {
		return used
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if stats, err := wire.Stats.Call(ctx, k.guest, wire.None{}); err == nil {
		k.family.reported.Store(min(max(0, stats.MemoryUsed), k.plan.Spec.Memory))
	}
	return used + k.family.reported.Load()
}
