package transfer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/inside"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/undo"
	"sandbox-mcp/internal/wire"
)

// BaseFolder is the folder, in a sandbox's own, that holds what was sent. It belongs with the workspace.
const BaseFolder = "sent"

// Options describe a sandbox to its Workspace.
type Options struct {
	Name    string
	Project string
	Guest   wire.Caller
	Dir     string // the sandbox's folder on the host
	Disk    int64  // its size, and so the most that it can have to send
	Undo    undo.Store
}

// Workspace is the files of one running sandbox, as the host knows them. It is safe for concurrent use.
type Workspace struct {
	Options

	turn  chan struct{} // held by whoever uses base or hints
	base  *base.Base
	hints hints

	mu    sync.Mutex
	syncs []*syncer // replaced, never changed
}

// NewWorkspace touches nothing on disk.
func NewWorkspace(o Options) *Workspace { return &Workspace{Options: o, turn: make(chan struct{}, 1)} }

func (w *Workspace) path(name string) string { return filepath.Join(w.Dir, name) }

// lock waits for the base, and brings it up to date with any undo.
func (w *Workspace) lock(ctx context.Context) (err error) {
	if _, err := w.Hold(ctx); err != nil {
		return err
	}
	if w.base == nil {
		w.base, err = openBase(w.path(BaseFolder))
	}
	if err == nil {
		err = w.rewind(ctx)
	}
	if err != nil {
		w.unlock()
	}
	return err
}

// Hold keeps syncs and transfers waiting until release, so that the base goes on matching the guest's files.
func (w *Workspace) Hold(ctx context.Context) (release func(), _ error) {
	select {
	case w.turn <- struct{}{}:
		return w.unlock, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

const systemDropped = "system-dropped"

// ForgetSystem tells the base in a stopped sandbox's folder that only the workspace is left.
// What was sent to other places would otherwise look deleted, and be deleted on the host.
func ForgetSystem(sandboxDir string) error {
	err := os.WriteFile(filepath.Join(sandboxDir, BaseFolder, systemDropped), nil, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func openBase(dir string) (*base.Base, error) {
	b, err := base.Open(dir)
	mark := filepath.Join(dir, systemDropped)
	if err != nil || !hostfs.Exists(mark) {
		return b, err
	}
	batch := b.Begin()
	for guestPath := range b.All() {
		if !inside.Folder(guestPath, wire.Workspace) {
			batch.Set(guestPath, base.Record{})
		}
	}
	if err := batch.Commit(); err != nil {
		return nil, err
	}
	return b, os.Remove(mark)
}

func (w *Workspace) unlock() { <-w.turn }

// inScratch gives work an empty folder. It needs the lock. What a kill leaves, the next use removes.
func (w *Workspace) inScratch(work func(dir string) error) error {
	dir := w.path("transfer-scratch")
	if err := hostfs.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	defer func() { _ = hostfs.RemoveAll(dir) }()
	return work(dir)
}

// GuestPath returns the one name under which a guest path is recorded.
func GuestPath(given string) string { return path.Clean(wire.Abs(given)) }
