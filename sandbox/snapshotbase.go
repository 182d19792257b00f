package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/state"
)

// A snapshot with a workspace keeps the base of `diff` beside it, so that diff,
// apply and sync go on working after a restore. An exported snapshot has none.

func (p *Project) snapshotBases(name string) string {
	return p.StatePath("snapshot-bases", fmt.Sprintf("%.8x", sha256.Sum256([]byte(name)))) // names may differ only in case
}

// packWithBase is packSandbox for a snapshot.
func (p *Project) packWithBase(ctx context.Context, record state.Sandbox, name string, workspace bool) (*image.Image, error) {
	taken := p.path(scratchDir, newID())
	defer os.RemoveAll(taken)
	img, err := p.packSandbox(ctx, record, workspace, taken)
	if err != nil {
		return nil, err
	}
	base := filepath.Join(p.snapshotBases(name), img.Digest) // that of a snapshot which this one replaces stays until its record has gone
	if err := p.discard(base); err != nil || !hostfs.Exists(taken) {
		return img, err
	}
	return img, errors.Join(os.MkdirAll(filepath.Dir(base), 0o700), os.Rename(taken, base))
}

// restoreBase puts the base that belongs with a restored workspace among the waiting volumes.
func (p *Project) restoreBase(ctx context.Context, s swap, ref string) error {
	snapshot, err := state.Snapshots.Read(ctx, p.store, p.key(ref))
	if !s.workspace || err != nil { // an image has no base
		return nil
	}
	from := filepath.Join(p.snapshotBases(ref), snapshot.Digest)
	if snapshot.Workspace != nil {
		from = p.droppedDir(snapshot.Workspace.ID).Volume(transfer.BaseFolder)
	}
	return transfer.LinkBase(from, p.waitingDir(s.next, s.id).Volume(transfer.BaseFolder))
}
