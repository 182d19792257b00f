package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
)

// Previous is the snapshot that holds what the last reset or restore dropped.
const Previous = "previous"

const (
	droppedDir    = "dropped"
	waitingPrefix = "waiting-"
)

// A swap replaces a stopped sandbox's volumes, and keeps the old ones as
// Previous. It only renames, so it takes no longer for a full sandbox. The new
// volumes first wait in the sandbox's folder. One transaction then decides the
// swap, by naming it in the record, and whoever next has the name's lock
// finishes it if this process is killed.
type swap struct {
	id        string
	old, next state.Sandbox
	workspace bool // the data volume is replaced too
	// carried is a workspace that the old Previous passes on to the new one.
	carried *state.Dropped
}

// The waiting volumes' folder has one name until the old volumes have left, and another afterwards.
func (m *Manager) waitingDir(record state.Sandbox, swapID string) keeper.Dir {
	return keeper.Dir(filepath.Join(string(m.dir(record.ID)), waitingPrefix+swapID))
}

func enteringDir(waiting keeper.Dir) keeper.Dir { return waiting + "-entering" }

// wipeMark is among the waiting volumes if the data volume is replaced.
const wipeMark = "with-data"

func (m *Manager) droppedDir(id string) keeper.Dir { return keeper.Dir(m.path(droppedDir, id)) }

// previousLock is shared by those who read the volumes of Previous.
func (p *Project) previousLock() string { return p.StatePath("previous.lock") }

// swap reports whether anything was dropped. It needs the name's lock.
func (p *Project) swap(ctx context.Context, s swap) (dropped bool, err error) {
	hold, err := p.blobs.Hold(ctx)
	if err != nil {
		return false, err
	}
	defer hold.Close()
	dir, waiting := p.dir(s.next.ID), p.waitingDir(s.next, s.id)
	if err = os.MkdirAll(string(waiting), 0o700); err == nil && s.workspace {
		err = os.WriteFile(waiting.Volume(wipeMark), nil, 0o600)
	}
	from := state.Sandbox{Driver: s.old.Driver, Image: s.old.Image, Digest: s.old.Digest, Key: s.old.Key}
	if s.old.Destroyed { // a kept workspace has no image, and only a machine can read it
		from.Image, from.Digest = s.next.Image, s.next.Digest
	}
	previous := state.Snapshot{Key: p.key(Previous), Sandbox: from.Name, Image: from.Image, Created: time.Now().UTC(), Workspace: s.carried}
	if hostfs.Exists(dir.Volume(vm.SystemVolume)) {
		previous.System, dropped = &state.Dropped{ID: s.id, From: from}, true
	}
	if s.workspace && hostfs.Exists(dir.Volume(vm.DataVolume)) {
		previous.Workspace, dropped = &state.Dropped{ID: s.id, From: from}, true
	}
	previous.HasWorkspace = previous.Workspace != nil

	var replaced state.Snapshot
	if err == nil {
		err = p.store.Update(ctx, func(tx state.Tx) error {
			if latest, err := state.Sandboxes.Get(tx, s.next.Key); err == nil && !latest.Destroyed {
				s.next.Forwards, s.next.Syncs = latest.Forwards, latest.Syncs // which its keeper records
			}
			s.next.Swap, s.next.Spawned = s.id, 0
			if !dropped {
				return state.AddSandbox(tx, s.next)
			}
			replaced, _ = state.Snapshots.Get(tx, previous.Key) // there may be none
			return errors.Join(state.AddSandbox(tx, s.next), state.Snapshots.Put(tx, previous))
		})
	}
	if err != nil {
		return false, errors.Join(err, p.discard(string(waiting)))
	}
	p.discardPrevious(replaced, s.carried)
	return dropped, p.finishSwap(s.next)
}

// discardPrevious frees the volumes of a Previous that is no longer recorded. What it leaves, collect finds.
func (p *Project) discardPrevious(gone state.Snapshot, spared *state.Dropped) {
	lock, err := hostfs.TryLock(p.previousLock())
	if err != nil {
		return
	}
	defer lock.Close()
	for _, part := range []*state.Dropped{gone.System, gone.Workspace} {
		if part != nil && (spared == nil || part.ID != spared.ID) {
			_ = p.discard(string(p.droppedDir(part.ID)))
		}
	}
}

// finishSwap does what is left of the record's last swap, which is usually nothing. It needs the name's lock.
func (m *Manager) finishSwap(record state.Sandbox) error {
	if record.Swap == "" {
		return nil
	}
	dir, waiting := m.dir(record.ID), m.waitingDir(record, record.Swap)
	entering := enteringDir(waiting)
	if hostfs.Exists(string(waiting)) {
		dir.Forget()
		if err := transfer.ForgetSystem(string(dir)); err != nil {
			return err
		}
		if err := moveVolumes(dir, m.droppedDir(record.Swap), hostfs.Exists(waiting.Volume(wipeMark))); err != nil {
			return err
		}
		if err := os.Rename(string(waiting), string(entering)); err != nil {
			return err
		}
	}
	if !hostfs.Exists(string(entering)) {
		return nil
	}
	if err := moveVolumes(entering, dir, hostfs.Exists(entering.Volume(wipeMark))); err != nil {
		return err
	}
	return m.discard(string(entering))
}

func moveVolumes(from, to keeper.Dir, withData bool) error {
	if withData {
		if err := errors.Join(moveVolume(from, to, transfer.BaseFolder), moveVolume(from, to, vm.DataVolume)); err != nil {
			return err
		}
	}
	return moveVolume(from, to, vm.SystemVolume)
}

// moveVolume does nothing if from has no such volume.
func moveVolume(from, to keeper.Dir, name string) error {
	if !hostfs.Exists(from.Volume(name)) {
		return nil
	}
	if err := os.MkdirAll(string(to), 0o700); err != nil {
		return err
	}
	return os.Rename(from.Volume(name), to.Volume(name))
}
