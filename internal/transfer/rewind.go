package transfer

import (
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"
	"strings"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/tree"
)

// undoneFile is where an undo lists the paths that it has put back.
const undoneFile = "undone"

// rewind moves the base back with an apply that was undone. Otherwise the undo would pass
// for an edit, which a sync would send over the guest's work, and diff would no longer show that work.
func (w *Workspace) rewind(ctx context.Context) error {
	mark := w.path(undoneFile)
	if !hostfs.Exists(mark) {
		return nil
	}
	lock, err := w.Undo.Lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	list, err := os.ReadFile(mark)
	if err != nil {
		return err
	}
	batch := w.base.Begin()
	for fields := strings.Split(string(list), "\x00"); len(fields) > 2; fields = fields[2:] {
		guestPath, hostPath := fields[0], fields[1]
		origin := w.base.OriginAbove(guestPath)
		if r := w.base.Get(guestPath); r != nil {
			origin = r.Origin
		}
		if origin != nil && origin.HostPath(guestPath) == hostPath {
			batch.Set(guestPath, recordFromHost(batch, origin, guestPath))
		}
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	return os.Remove(mark)
}

func recordFromHost(batch *base.Batch, origin *base.Origin, guestPath string) base.Record {
	folder, name := filepath.Split(origin.HostPath(guestPath))
	dir, err := hostpath.OpenFolder(filepath.Clean(folder))
	if err != nil {
		return base.Record{}
	}
	defer dir.Close()
	e := dir.Identify(name)
	if e.Kind == tree.Omitted {
		return base.Record{}
	}
	r := base.Record{State: e.State, Origin: origin, Time: e.Time, HostStamp: e.Stamp}
	if content, err := dir.ReadFile(name, tree.ChunkSize); err == nil && sha256.Sum256(content) == e.Digest {
		r.Content = batch.Keep(guestPath, e.Digest, content)
	}
	return r
}
