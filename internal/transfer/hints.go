package transfer

import (
	"context"
	"os"
	"strings"
	"time"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

// hints is the state of the advice that points a caller to sync_start.
type hints struct {
	quiet bool      // it has been given, since the last upload
	next  time.Time // until which the host is not looked at again
	newer Items     // found in the background, for the next command
}

const (
	// lookShare keeps looking at the host to a hundredth of the time.
	lookShare = 100
	// A base up to this size is compared during the call.
	smallBase = 200
)

// Advise is called after a command. It notes, once, that the workspace is empty or that the host has newer files.
func (w *Workspace) Advise(ctx context.Context, script string, failed bool) {
	select {
	case w.turn <- struct{}{}:
	default:
		return // a transfer is under way
	}
	h := &w.hints
	puzzled := failed || script == "ls" || strings.HasPrefix(script, "ls ")
	due := !h.quiet && (puzzled || h.newer.Count > 0 || time.Now().After(h.next))
	if w.unlock(); !due || len(w.running()) > 0 || w.lock(ctx) != nil {
		return
	}
	switch {
	case w.base.Len() == 0:
		if h.next = time.Now().Add(time.Hour); puzzled {
			w.adviseEmpty(ctx)
		}
	case h.newer.Count > 0:
	case w.base.Len() <= smallBase || failed && time.Now().After(h.next):
		w.findNewer()
	case time.Now().After(h.next):
		time.AfterFunc(time.Millisecond, func() { // once the reply has left
			defer w.unlock()
			w.findNewer()
		})
		return
	}
	if h.newer.Count > 0 {
		notes.Addf(ctx, "The host has newer files than were uploaded: %s. `sync_start` sends them, and keeps the sandbox up to date.", h.newer.Names())
		h.quiet, h.newer = true, Items{}
	}
	w.unlock()
}

func (w *Workspace) adviseEmpty(ctx context.Context) {
	w.hints.quiet = true
	workspace, err := wire.StatPath.Call(ctx, w.Guest, wire.Workspace)
	if project, _ := os.ReadDir(w.Project); err == nil && workspace.Empty && len(project) > 0 {
		notes.Addf(ctx, "The workspace is empty: the user's files are not in the sandbox until you send them. "+
			"`sync_start` with local_dir=\".\" copies the project (%s) and keeps it up to date.", w.Project)
	}
}

// findNewer goes by size and time, and reads no file. It needs the lock.
func (w *Workspace) findNewer() {
	started := time.Now()
	for guestPath, r := range w.base.All() {
		if r.Kind != tree.File {
			continue
		}
		if info, err := os.Lstat(r.Origin.HostPath(guestPath)); err == nil && (info.Size() != r.Size || info.ModTime().UnixNano() > r.Time) {
			w.hints.newer.add(shortPath(guestPath), "")
		}
	}
	w.hints.next = time.Now().Add(lookShare * time.Since(started))
}
