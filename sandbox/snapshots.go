package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

func isSnapshotName(name string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && len(name) <= 128 && strings.Contains(alphanumeric, name[:1]) && strings.Trim(name, alphanumeric+"._-") == ""
}

// Snapshot saves a sandbox under a name, in place of any snapshot that had it. The sandbox's processes wait meanwhile.
func (p *Project) Snapshot(ctx context.Context, sandbox, name string, workspace bool) (snapshot state.Snapshot, err error) {
	if !isSnapshotName(name) {
		return snapshot, fmt.Errorf("%.80q is not a snapshot name; use up to 128 letters, digits, dots, - and _, starting with a letter or digit", name)
	}
	if err := checkFreeName(name); err != nil {
		return snapshot, err
	}
	if _, err := state.Images.Read(ctx, p.store, p.key(name)); err == nil {
		return snapshot, fmt.Errorf("%q is the name of an image built in this project; choose another", name)
	}
	if err := p.Sandbox(sandbox, Always).Ready(ctx); err != nil {
		return snapshot, err
	}
	replaced := false
	err = p.change(ctx, sandbox, func(record state.Sandbox) error {
		if drivers.Name(record.Driver).Native() {
			return wire.NotNative("take snapshots")
		}
		if err := refuseChild(record, "snapshotted"); err != nil {
			return err
		}
		hold, err := p.blobs.Hold(ctx)
		if err != nil {
			return err
		}
		defer hold.Close()
		img, err := p.packWithBase(ctx, record, name, workspace)
		if err != nil {
			return fmt.Errorf("snapshot %q: %w", sandbox, err)
		}
		snapshot = state.Snapshot{
			Key: p.key(name), Sandbox: sandbox, Image: record.Image, Created: time.Now().UTC(),
			Digest: img.Digest, Size: ownSize(img), HasWorkspace: workspace,
		}
		return p.store.Update(ctx, func(tx state.Tx) error {
			_, err := state.Snapshots.Get(tx, snapshot.Key)
			replaced = err == nil
			return state.Snapshots.Put(tx, snapshot)
		})
	})
	if err == nil && replaced {
		notes.Addf(ctx, "It replaces the earlier snapshot of that name.")
		p.tidy()
	}
	return snapshot, err
}

func ownSize(img *image.Image) int64 {
	size := img.Size
	for _, layer := range img.Layers {
		size -= layer.Size
	}
	return size
}

// packSandbox stores a sandbox as an image, and links a workspace's base of the same instant at base.
// It needs the name's lock, and a Hold.
func (p *Project) packSandbox(ctx context.Context, record state.Sandbox, workspace bool, base string) (*image.Image, error) {
	_, c, err := p.attach(ctx, record.Name)
	if errors.Is(err, keeper.ErrNotRunning) { // it has just gone idle
		c, err = p.start(ctx, record)
	}
	if err != nil {
		return nil, err
	}
	c.Close()
	packing, err := p.newPacking(record.Digest)
	if err != nil {
		return nil, err
	}
	defer packing.Close()
	from, limit := p.Sandbox(record.Name, IfRunning), int64(p.Config.ShapeFor(record.Name).Disk)
	frozen, err := wire.Freeze.Open(ctx, from, wire.None{})
	if err != nil {
		return nil, err
	}
	if err = packing.add(ctx, from, wire.PackRequest{}, limit); err == nil && workspace {
		err = errors.Join(
			transfer.LinkBase(p.dir(record.ID).Volume(transfer.BaseFolder), base),
			packing.add(ctx, from, wire.PackRequest{Workspace: true}, limit))
	}
	if frozen.Close(); err != nil {
		return nil, err
	}
	return packing.finish(ctx)
}

// Snapshots lists the project's snapshots. The size of Previous is what its volumes take.
func (p *Project) Snapshots(ctx context.Context) ([]state.Snapshot, error) {
	snapshots, err := state.Snapshots.List(ctx, p.store, p.Dir)
	for i, s := range snapshots {
		snapshots[i].Size = p.snapshotSize(s)
	}
	return snapshots, err
}

func (m *Manager) snapshotSize(s state.Snapshot) int64 {
	if s.System != nil {
		s.Size += hostfs.Allocated(m.droppedDir(s.System.ID).Volume(vm.SystemVolume))
	}
	if s.Workspace != nil {
		s.Size += hostfs.Allocated(m.droppedDir(s.Workspace.ID).Volume(vm.DataVolume))
	}
	return s.Size
}

// DeleteSnapshot drops a snapshot's name, then whatever nothing needs, and returns the bytes freed.
func (p *Project) DeleteSnapshot(ctx context.Context, name string) (freed int64, err error) {
	if err := p.forgetSnapshot(ctx, name); err != nil {
		return 0, err
	}
	return p.collectNow(ctx, false)
}

func (p *Project) forgetSnapshot(ctx context.Context, name string) error {
	if err := state.Snapshots.Delete(ctx, p.store, p.key(name)); errors.Is(err, state.ErrNotFound) {
		return fmt.Errorf("no snapshot %.200q; `list_snapshots` shows this project's", name)
	} else if err != nil {
		return err
	}
	if bases := p.snapshotBases(name); hostfs.Exists(bases) {
		return p.discard(bases)
	}
	return nil
}
