// Package watch says which paths below a folder may have changed. It uses
// fsnotify, and where watches or descriptors would run out it says "all of
// them", often enough. Start from New. A Watcher serves one goroutine.
package watch

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"sandbox-mcp/internal/tree"
)

// Everything is the path of the root, which stands for all below it.
const Everything = ""

const (
	maxDirty       = 10_000 // beyond it a scan is cheaper
	markerPatience = 2 * time.Second
)

// Watcher collects changed paths.
type Watcher struct {
	root, markers string

	events      *fsnotify.Watcher // nil while scanning stands in for it
	folders     map[string]bool
	descriptors int
	stale       bool // the watches no longer match the folders
	marker      int
	caughtUp    bool
	dirty       map[string]bool
	rootMoved   bool
}

// New watches root, once its folders have been added. markers is a folder of the watcher's own, outside root.
func New(root, markers string) *Watcher {
	return &Watcher{root: root, markers: markers, stale: true, dirty: map[string]bool{Everything: true}}
}

// Scanning reports whether changes are found only by scanning.
func (w *Watcher) Scanning() bool { return w.events == nil }

// Reset makes the next Take start afresh.
func (w *Watcher) Reset() { w.stale, w.dirty[Everything] = true, true }

// Mark makes the next Take include the paths.
func (w *Watcher) Mark(paths ...string) {
	for _, path := range paths {
		w.dirty[path] = true
	}
	if len(w.dirty) > maxDirty {
		w.dirty = map[string]bool{Everything: true}
	}
}

// Pending reports whether Take has anything to give.
func (w *Watcher) Pending() bool { return len(w.dirty) > 0 }

// Take returns the paths to look at, and whether the root itself has gone away meanwhile.
// The caller must Add each folder that it comes to, before it lists it.
func (w *Watcher) Take() (paths []string, rootMoved bool) {
	if w.stale {
		w.restart()
	}
	for path := range w.dirty {
		paths = append(paths, path)
	}
	rootMoved, w.rootMoved, w.dirty = w.rootMoved, false, map[string]bool{}
	return paths, rootMoved
}

func (w *Watcher) restart() {
	w.Close()
	w.stale, w.folders, w.descriptors, w.dirty[Everything] = false, map[string]bool{}, 0, true
	if os.MkdirAll(w.markers, 0o700) != nil || os.WriteFile(w.markerFile(), nil, 0o600) != nil {
		return
	}
	if events, err := fsnotify.NewBufferedWatcher(256); err == nil {
		if w.events = events; events.Add(w.markers) != nil {
			w.Close()
		}
	}
}

// Add watches a folder, by its path from the root.
func (w *Watcher) Add(dir tree.Dir, path string) {
	if w.events == nil {
		return
	}
	if !w.folders[path] && !w.affords(dir) {
		w.Close()
		return
	}
	w.folders[path] = true
	if err := w.events.Add(filepath.Join(w.root, path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.Close()
	}
}

// affords keeps kqueue, which holds a descriptor for each file, to a share of what the keeper may open.
func (w *Watcher) affords(dir tree.Dir) bool {
	if runtime.GOOS == "linux" {
		return true
	}
	const most = 10_000 // the whole system shares a limit too
	var limit syscall.Rlimit
	names, _ := dir.Names()
	w.descriptors += 1 + len(names)
	return syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil && uint64(w.descriptors) < min(most, limit.Cur/4)
}

// Wait returns after one event, or when one of the channels is ready. It returns what came on requests, if that was it.
func Wait[T any](ctx context.Context, w *Watcher, timeout <-chan time.Time, requests <-chan T) (request T, timedOut bool) {
	var events <-chan fsnotify.Event
	var failures <-chan error
	if w.events != nil {
		events, failures = w.events.Events, w.events.Errors
	}
	select {
	case event := <-events:
		w.note(event)
	case err := <-failures: // an overflow, as a rule
		slog.Debug("watching anew", "root", w.root, "cause", err)
		w.Reset()
	case request = <-requests:
	case <-timeout:
		timedOut = true
	case <-ctx.Done():
	}
	return request, timedOut
}

func (w *Watcher) note(event fsnotify.Event) {
	if filepath.Dir(event.Name) == w.markers {
		w.caughtUp = w.caughtUp || event.Name == w.markerFile()
		return
	}
	path := strings.TrimPrefix(strings.TrimPrefix(event.Name, w.root), "/")
	moved := event.Has(fsnotify.Rename)
	switch gone := moved || event.Has(fsnotify.Remove); {
	case gone && path == Everything:
		w.rootMoved = true
		w.Reset()
	case moved && w.folders[path]: // the watches below it would go on under their old names
		w.Reset()
	case gone:
		delete(w.folders, path)
	}
	if dir, name := tree.Split(path); name == ".gitignore" {
		path = dir
	}
	w.Mark(path)
}

func (w *Watcher) markerFile() string { return filepath.Join(w.markers, strconv.Itoa(w.marker)) }

// CatchUp takes in every change made before the call. Events come in order, so
// it causes one of its own and waits for that.
func (w *Watcher) CatchUp(ctx context.Context) {
	if w.events == nil || w.stale {
		w.Mark(Everything)
		return
	}
	old := w.markerFile()
	w.marker, w.caughtUp = w.marker+1, false
	if os.Rename(old, w.markerFile()) != nil {
		w.Reset()
	}
	patience := time.NewTimer(markerPatience)
	defer patience.Stop()
	for !w.caughtUp && !w.stale && ctx.Err() == nil {
		if _, timedOut := Wait[struct{}](ctx, w, patience.C, nil); timedOut {
			w.Reset()
		}
	}
}

// Close ends the watches.
func (w *Watcher) Close() {
	if w.events != nil {
		w.events.Close()
		w.events = nil
	}
	os.RemoveAll(w.markers)
}
