package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// SetPaused pauses or resumes the sandbox, and reports whether that changed anything.
const SetPaused wire.Op[bool, bool] = "set-paused"

type pause struct {
	on atomic.Bool

	mu     sync.Mutex
	resume func() error
}

// pauseMark is there while the keeper, if there is one, has its sandbox paused.
func (d Dir) pauseMark() string { return d.file("paused") }

// Paused reports whether the folder has a keeper whose sandbox is paused.
func (d Dir) Paused() bool { return hostfs.Exists(d.pauseMark()) && d.Running() }

func (k *keeper) setPaused(ctx context.Context, paused bool) (changed bool, err error) {
	p := &k.pause
	p.mu.Lock()
	defer p.mu.Unlock()
	if paused == p.on.Load() {
		return false, nil
	}
	if paused {
		if p.resume, err = k.guest.Suspend(ctx); err != nil {
			return false, err
		}
		if err = os.WriteFile(k.dir.pauseMark(), nil, 0o600); err == nil {
			p.on.Store(true)
			return true, nil
		}
	}
	p.on.Store(false)
	os.Remove(k.dir.pauseMark())
	return true, errors.Join(err, p.resume())
}

// refuseIfPaused fails a call that would wait for the sandbox to be resumed.
// Outside a VM the agent still answers those that only look.
func (k *keeper) refuseIfPaused(isUse bool) error {
	if !k.pause.on.Load() {
		return nil
	}
	if _, wholeMachine := k.guest.Machine.(vm.Pauser); !isUse && !wholeMachine {
		return nil
	}
	return fmt.Errorf("sandbox %q is paused; call `resume` first", k.identity.Key.Name)
}
