package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// Restored is what a restore or a reset did.
type Restored struct {
	Image        string // that the sandbox now runs
	HasWorkspace bool   // the snapshot has one, whether or not it was wanted
	KeptPrevious bool
}

// origin is what a restore starts from.
type origin struct {
	image, digest string
	hasWorkspace  bool
	// fill writes the system, and the workspace if that is wanted, to a machine that runs the image without its seed.
	fill    func(to wire.Caller) error
	carried *state.Dropped
	release func()
}

// Restore makes a sandbox, which it creates if need be, what a snapshot or an image holds.
// The new volumes are made in a machine of their own, so the sandbox runs on until they are ready.
func (p *Project) Restore(ctx context.Context, name, ref string, workspace bool) (res Restored, err error) {
	if ref == Previous {
		p.awaitPrevious(ctx)
	}
	lock, err := p.lockName(ctx, name)
	if err != nil {
		return res, err
	}
	defer lock.Close()
	defer p.tidy()
	hold, err := p.blobs.Hold(ctx)
	if err != nil {
		return res, err
	}
	defer hold.Close()
	s := swap{id: newID(), workspace: workspace}
	if s.old, s.next, err = p.restoreTarget(ctx, name); err != nil {
		return res, err
	}
	from, err := p.findOrigin(ctx, ref, p.Config.ShapeFor(name).Image, workspace)
	if err != nil {
		return res, err
	}
	s.next.Image, s.next.Digest, s.carried = from.image, from.digest, from.carried
	err = p.prepareRestore(ctx, s, ref, from)
	if from.release(); err != nil {
		return res, fmt.Errorf("restore %s: %w. The sandbox is as it was", ref, err)
	}
	res = Restored{Image: from.image, HasWorkspace: from.hasWorkspace}
	ctx = context.WithoutCancel(ctx) // stopped but not restored would be neither one nor the other
	waiting := p.waitingDir(s.next, s.id)
	if err := errors.Join(p.stop(ctx, s.next), waiting.Wait(ctx)); err != nil { // the two machines end side by side
		return res, errors.Join(err, p.discard(string(waiting)))
	}
	res.KeptPrevious, err = p.swap(ctx, s)
	return res, err
}

// restoreTarget returns the name's record, if it has one, and what that is to become but for its image.
func (p *Project) restoreTarget(ctx context.Context, name string) (old, next state.Sandbox, err error) {
	if old, err = p.record(ctx, name); errors.Is(err, ErrNoSandbox) {
		var release io.Closer
		if next, release, err = p.newRecord(ctx, name, Request{Image: vm.HostImage}, old); err != nil { // the one image that takes no work to find
			return old, next, err
		}
		release.Close()
		next.ID = cmp.Or(next.ID, newID())
	} else if next = old; err != nil {
		return old, next, err
	}
	if drivers.Name(next.Driver).Native() {
		return old, next, wire.NotNative("restore snapshots")
	}
	return old, next, errors.Join(refuseChild(old, "restored"), p.finishSwap(old))
}

func (p *Project) prepareRestore(ctx context.Context, s swap, ref string, from origin) error {
	if s.workspace && !from.hasWorkspace {
		return fmt.Errorf("%s holds no workspace; leave out `workspace` to keep the sandbox's own", ref)
	}
	plan, _, err := p.plan(ctx, s.next)
	if err != nil {
		return err
	}
	if err := p.fillAndDismiss(ctx, plan, p.waitingDir(s.next, s.id), from.fill); err != nil {
		return err
	}
	return p.restoreBase(ctx, s, ref)
}

func (p *Project) findOrigin(ctx context.Context, ref, configured string, workspace bool) (from origin, err error) {
	if ref == Previous {
		return p.previousOrigin(ctx, workspace)
	}
	if from.image, from.digest, err = p.resolveImage(ctx, ref, configured); err != nil {
		return from, fmt.Errorf("%.200q is no snapshot (`list_snapshots` shows them), and as an image: %w", ref, err)
	}
	img, err := p.image(from.digest)
	if err != nil {
		return from, err
	}
	from.hasWorkspace, from.release = img.Workspace != nil, func() {}
	from.fill = func(to wire.Caller) error {
		layers := img.Seed
		if workspace {
			layers = append(slices.Clip(layers), *img.Workspace)
		}
		return sendLayers(ctx, to, p.blobs.OpenLayer, "Restoring "+ref, layers...)
	}
	return from, nil
}

// awaitPrevious finishes the swap that made Previous, if its process has not. Hold no name's lock.
func (p *Project) awaitPrevious(ctx context.Context) {
	if previous, err := state.Snapshots.Read(ctx, p.store, p.key(Previous)); err == nil {
		_ = p.change(ctx, previous.Sandbox, func(state.Sandbox) error { return nil }) // that sandbox may have gone
	}
}

// openPrevious returns the record of Previous, whose volumes stay until the lock is closed.
func (p *Project) openPrevious(ctx context.Context) (state.Snapshot, io.Closer, error) {
	lock, err := hostfs.LockShared(ctx, p.previousLock())
	if err != nil {
		return state.Snapshot{}, nil, err
	}
	previous, err := state.Snapshots.Read(ctx, p.store, p.key(Previous))
	if errors.Is(err, state.ErrNotFound) {
		err = fmt.Errorf("there is no snapshot %q yet; `reset` and `restore` make it", Previous)
	}
	if err != nil {
		lock.Close()
	}
	return previous, lock, err
}

// previousOrigin undoes a swap exactly: the sandbox gets its old image again, with the old volumes' files.
func (p *Project) previousOrigin(ctx context.Context, workspace bool) (from origin, err error) {
	previous, lock, err := p.openPrevious(ctx)
	if err != nil {
		return from, err
	}
	was := cmp.Or(previous.System, previous.Workspace).From
	notes.Addf(ctx, "%q was what sandbox %q had dropped.", Previous, previous.Sandbox)
	from = origin{image: was.Image, digest: was.Digest, hasWorkspace: previous.HasWorkspace, release: func() { lock.Close() }}
	if !workspace {
		from.carried = previous.Workspace // else the advice to restore it too would come too late
	}
	from.fill = func(to wire.Caller) error {
		if previous.System == nil { // it had not run since it was last reset
			img, err := p.image(was.Digest)
			if err == nil {
				err = sendLayers(ctx, to, p.blobs.OpenLayer, "Restoring "+was.Image, img.Seed...)
			}
			if err != nil {
				return err
			}
		}
		return p.readDropped(ctx, previous, workspace, func(from wire.Caller, req wire.PackRequest, limit int64) error {
			variables, err := copyLayer(ctx, from, to, req, limit, "Restoring "+Previous)
			if err == nil && !req.Workspace {
				_, err = wire.SetShell.Call(ctx, to, wire.ShellState{Variables: variables})
			}
			return err
		})
	}
	return from, nil
}

// layerReader takes one layer, of at most limit bytes, from a machine.
type layerReader func(from wire.Caller, req wire.PackRequest, limit int64) error

// readDropped calls read with a machine on each part of Previous: its system, then its workspace if that is wanted.
func (p *Project) readDropped(ctx context.Context, previous state.Snapshot, workspace bool, read layerReader) error {
	if err := p.readVolume(ctx, previous.System, vm.SystemVolume, read); err != nil || !workspace {
		return err
	}
	return p.readVolume(ctx, previous.Workspace, vm.DataVolume, read)
}

// readVolume does nothing if part is nil.
func (p *Project) readVolume(ctx context.Context, part *state.Dropped, volume string, read layerReader) error {
	if part == nil {
		return nil
	}
	dir := p.droppedDir(part.ID)
	if !hostfs.Exists(dir.Volume(volume)) {
		return fmt.Errorf("the volumes of %q are missing from %s; if a reset is under way, try again", Previous, dir)
	}
	plan, _, err := p.plan(ctx, part.From)
	if err != nil {
		return err
	}
	plan.Setup.User = "" // the dropped system may be the one that lost the account
	e, err := startErrand(ctx, dir, plan)
	if err != nil {
		return err
	}
	defer e.close()
	return read(e, wire.PackRequest{Workspace: volume == vm.DataVolume}, plan.Spec.Disk)
}
