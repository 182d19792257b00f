package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"sandbox-mcp/internal/egress"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// fork copies a VM's disks to a folder and saves its memory, in one pause. The
// stream carries a Fork, whose Origin lasts until the caller hangs up.
const fork wire.StreamOp[ForkRequest, wire.None] = "fork"

// ForkRequest says where a fork's files go.
type ForkRequest struct {
	Disks Dir
	Base  string // for the base of `diff`, if that is wanted
}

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

// StartFork copies the disks of a keeper's VM. Close the Fork once its clone has started.
func StartFork(ctx context.Context, source wire.Caller, to ForkRequest) (*Fork, error) {
	stream, err := fork.Open(ctx, source, to)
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
	fork.Handle(m, func(ctx context.Context, to ForkRequest, caller *wire.Stream) (wire.None, error) {
		return evenIfPaused(k, true, func(ctx context.Context, to ForkRequest) (wire.None, error) {
			return wire.None{}, k.fork(ctx, to, caller)
		})(ctx, to)
	})
	m.HandleStream(string(wire.Freeze), k.trackedStream(k.freeze))
	m.Handle(string(wire.GetShell), tracked(k, false, k.relay(string(wire.GetShell))))
	for _, op := range []string{string(wire.SetShell), string(wire.EmptyWorkspace)} {
		m.Handle(op, tracked(k, !k.plan.Errand, k.relay(op))) // an errand has no name or secrets to be given
	}
}

// freeze keeps the syncs as still as the processes, until the caller hangs up.
func (k *keeper) freeze(ctx context.Context, request []byte, caller *wire.Stream) ([]byte, error) {
	release, err := k.holdWorkspace(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	return k.relayStream(ctx, string(wire.Freeze), request, caller)
}

// suspendWithBase stops the guest between two transfers, and links the base that matches its files.
func (k *keeper) suspendWithBase(ctx context.Context, base string) (resume func() error, err error) {
	if base == "" {
		return k.guest.Suspend(ctx)
	}
	k.pause.mu.Lock()
	defer k.pause.mu.Unlock()
	if !k.pause.on.Load() { // else a transfer may be waiting for the guest, and records nothing until it resumes
		release, err := k.holdWorkspace(ctx)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	if err := transfer.LinkBase(k.dir.Volume(transfer.BaseFolder), base); err != nil {
		return nil, err
	}
	return k.guest.Suspend(ctx)
}

func (k *keeper) fork(ctx context.Context, to ForkRequest, caller *wire.Stream) error {
	k.forks <- struct{}{}
	defer func() { <-k.forks }()
	resume, err := k.suspendWithBase(ctx, to.Base)
	if err != nil {
		return err
	}
	f := Fork{Spec: k.plan.Spec}
	err = vm.CopyDisks(string(k.dir), string(to.Disks))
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
