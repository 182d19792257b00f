package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"sandbox-mcp/internal/egress"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// fork copies a VM's disks to a folder and saves its memory, in one pause. The
// stream carries a Fork, whose Origin lasts until the caller hangs up.
const fork wire.StreamOp[Dir, wire.None] = "fork"

// CatchUp gives the guest what any call would: the saves that a sync has yet to send. A paused guest gets nothing.
const CatchUp wire.Op[wire.None, wire.None] = "catch-up"

// maxForks bounds the copies of a guest's memory that wait for their clones. Further calls queue.
const maxForks = 4

// Fork is a VM at one instant, apart from its disks.
type Fork struct {
	Spec    vm.Spec
	Origin  *Origin // nil if only the disks were copied
	Failure string  // why, if the driver could have done more

	stream *wire.Stream
}

// Origin lets a keeper go on from another's machine instead of booting.
type Origin struct {
	Saved     string // a file that the other keeper holds open
	Authority egress.Bequest
}

// StartFork copies the disks of a keeper's VM to dir. Close the Fork once its clone has started.
func StartFork(ctx context.Context, source wire.Caller, dir Dir) (*Fork, error) {
	stream, err := fork.Open(ctx, source, dir)
	if err != nil {
		return nil, err
	}
	f := &Fork{stream: stream}
	if err := json.NewDecoder(stream).Decode(f); err != nil {
		stream.Close()
		return nil, err
	}
	return f, nil
}

// Close lets the source's keeper drop the saved memory.
func (f *Fork) Close() { f.stream.Close() }

func (k *keeper) forkRoutes(m *wire.Mux) {
	SetPaused.Handle(m, evenIfPaused(k, true, k.setPaused))
	CatchUp.Handle(m, func(ctx context.Context, none wire.None) (wire.None, error) {
		if k.pause.on.Load() {
			return none, nil
		}
		return tracked(k, true, func(context.Context, wire.None) (wire.None, error) { return none, nil })(ctx, none)
	})
	fork.Handle(m, func(ctx context.Context, dir Dir, caller *wire.Stream) (wire.None, error) {
		return evenIfPaused(k, true, func(ctx context.Context, dir Dir) (wire.None, error) {
			return wire.None{}, k.fork(ctx, dir, caller)
		})(ctx, dir)
	})
	m.Handle(string(wire.GetShell), tracked(k, false, k.relay(string(wire.GetShell))))
	for _, op := range []string{string(wire.SetShell), string(wire.EmptyWorkspace)} {
		m.Handle(op, tracked(k, !k.plan.Errand, k.relay(op))) // an errand has no name or secrets to be given
	}
}

func (k *keeper) fork(ctx context.Context, dir Dir, caller *wire.Stream) error {
	k.forks <- struct{}{}
	defer func() { <-k.forks }()
	resume, err := k.guest.Suspend(ctx)
	if err != nil {
		return err
	}
	f := Fork{Spec: k.plan.Spec}
	err = vm.CopyDisks(string(k.dir), string(dir))
	if saver, ok := k.guest.Machine.(vm.Saver); ok && err == nil {
		if saved, err := saver.Fork(); err != nil {
			f.Failure = err.Error()
		} else {
			defer saved.Close()
			f.Origin = &Origin{Saved: saved.Name(), Authority: k.network.authority.Bequeath()}
		}
	}
	if err := errors.Join(err, resume()); err != nil {
		return err
	}
	if caller.Accept() == nil && json.NewEncoder(caller).Encode(f) == nil { // else the caller has gone
		_, _ = caller.WriteTo(io.Discard)
	}
	return nil
}

// revive is boot for a live clone.
func (k *keeper) revive(ctx context.Context, driver vm.Restorer, spec vm.Spec, origin *Origin) (_ *vm.Guest, err error) {
	if k.network.authority, err = origin.Authority.Inherit(); err != nil {
		return nil, err
	}
	saved, err := os.Open(origin.Saved)
	if err != nil {
		return nil, fmt.Errorf("open the source's memory: %w", err)
	}
	defer saved.Close()
	return vm.Revive(ctx, driver, spec, saved)
}
