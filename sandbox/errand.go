package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
)

// scratchDir holds the errands' own folders. Whoever uses one has a Hold on the
// image store, so collect knows that any it finds was abandoned.
const scratchDir = "scratch"

// errand is a machine that is no sandbox: it fills or reads volumes, or runs a
// build. It starts none of the image's code by itself, and ends with this process.
type errand struct {
	*wire.Client
	dir   keeper.Dir
	lease io.Closer
}

// startErrand boots on the volumes in dir, which stay.
func startErrand(ctx context.Context, dir keeper.Dir, plan keeper.Plan) (*errand, error) {
	plan.Errand = true
	c, lease, err := dir.Start(ctx, plan, nil)
	if err != nil {
		return nil, err
	}
	c.Close()
	return leased(dir, lease), nil
}

// leased reaches the running machine in dir, which ends when lease is closed.
func leased(dir keeper.Dir, lease io.Closer) *errand {
	return &errand{wire.NewClient(func(ctx context.Context) (io.ReadWriteCloser, error) { return dir.Attach(ctx, nil) }), dir, lease}
}

// bootsUnseeded reports whether plan's machine can boot before it has its seed, which may be what adds the image's user.
func bootsUnseeded(plan keeper.Plan) bool { return len(plan.Seed) == 0 || plan.Setup.User == "" }

// startScratch boots on blank volumes, which go with the machine. The seed is left to the caller.
func (m *Manager) startScratch(ctx context.Context, plan keeper.Plan) (*errand, error) {
	dir := keeper.Dir(m.path(scratchDir, newID()))
	if err := errors.Join(os.MkdirAll(string(dir), 0o700), os.WriteFile(dir.SpareMark(), nil, 0o600)); err != nil {
		return nil, err
	}
	if !bootsUnseeded(plan) {
		plan.Setup.User = ""
	}
	return startErrand(ctx, dir, plan)
}

// dismiss gives up the lease, and does not wait.
func (e *errand) dismiss() {
	e.Close()
	e.lease.Close()
}

// close stops the machine, and waits for it to go.
func (e *errand) close() {
	e.dismiss()
	_ = e.dir.Wait(context.Background()) // it ends by itself
}

// fillVolumes makes the folder dir, with new volumes for plan that fill has written to.
// It needs a Hold on the image store.
func (m *Manager) fillVolumes(ctx context.Context, plan keeper.Plan, dir keeper.Dir, fill func(wire.Caller) error) error {
	if err := m.fillAndDismiss(ctx, plan, dir, fill); err != nil {
		return err
	}
	return dir.Wait(context.WithoutCancel(ctx))
}

// fillAndDismiss is fillVolumes that returns while its machine is being taken apart. Use the volumes only after dir.Wait.
func (m *Manager) fillAndDismiss(ctx context.Context, plan keeper.Plan, dir keeper.Dir, fill func(wire.Caller) error) error {
	e, err := m.startScratch(ctx, plan)
	if err != nil {
		return err
	}
	if err = fill(e); err == nil {
		_, err = wire.Shutdown.Call(ctx, e, wire.None{})
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(string(dir)), 0o700)
	}
	if err == nil {
		err = os.Remove(e.dir.SpareMark())
	}
	if err == nil {
		err = os.Rename(string(e.dir), string(dir))
	}
	if err != nil {
		e.close()
		return err
	}
	e.dismiss()
	return nil
}

// readyVolumes completes what a sandbox's volumes lack before it starts: a swap
// that was interrupted, and its image's seed. It needs the name's lock.
func (m *Manager) readyVolumes(ctx context.Context, record state.Sandbox, plan keeper.Plan) error {
	if err := m.finishSwap(record); err != nil {
		return err
	}
	dir := m.dir(record.ID)
	if len(plan.Seed) == 0 || hostfs.Exists(dir.Volume(vm.SystemVolume)) {
		return nil
	}
	hold, err := m.blobs.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Close()
	seeded := keeper.Dir(m.path(scratchDir, newID()))
	err = m.fillVolumes(ctx, plan, seeded, func(to wire.Caller) error {
		return sendLayers(ctx, to, m.blobs.OpenLayer, "Restoring "+record.Image, plan.Seed...)
	})
	if err == nil {
		err = moveVolumes(seeded, dir, !hostfs.Exists(dir.Volume(vm.DataVolume))) // a build may have written to /workspace
	}
	return errors.Join(err, m.discard(string(seeded)))
}

// sendLayers applies stored layers to a machine's root.
func sendLayers(ctx context.Context, to wire.Caller, open func(image.Layer) (io.ReadCloser, error), step string, layers ...image.Layer) error {
	for _, layer := range layers {
		r, err := open(layer)
		if err != nil {
			return err
		}
		err = wire.Unpack.Send(ctx, to, wire.None{}, progress.Reader(ctx, r, step, 0))
		if r.Close(); err != nil {
			return err
		}
	}
	return nil
}

// copyLayer applies what one machine packs to another's root.
func copyLayer(ctx context.Context, from, to wire.Caller, req wire.PackRequest, limit int64, step string) (wire.Variables, error) {
	return wire.Pack.Receive(ctx, from, req, func(layer io.Reader) error {
		return wire.Unpack.Send(ctx, to, wire.None{}, progress.Reader(ctx, wire.AtMost(layer, limit), step, 0))
	})
}
