package transfer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer/watch"
)

// Sync describes a folder of the guest that follows one of the host.
type Sync struct {
	ID               string
	Host, To         string
	Exclude, Include []string
	// Guard is asked again from time to time, so that a revoked approval ends the flow.
	Guard func() hostpath.Guard
}

const (
	maxSyncs = 16
	// gather lets the steps of one save arrive together.
	gather = 2 * time.Millisecond
	// Deletions wait for the next call, or until no more have come for this long. Removing
	// the root begins with removing what it holds, and must not empty the guest.
	deleteAfter = time.Second
	scanEvery   = 500 * time.Millisecond // at least, where there are no events to go by
)

// syncer runs one Sync.
type syncer struct {
	*mirror
	requests chan chan struct{} // each is closed once the guest has all that came before it
	stop     context.CancelFunc
	stopped  chan struct{}

	mu     sync.Mutex
	files  int      // sent since the keeper started
	advice []string // for the next call
}

// StartSync sends what differs, then goes on in the background. It replaces a sync of the same ID.
func (w *Workspace) StartSync(ctx context.Context, def Sync) (Result, error) {
	if len(w.running()) >= maxSyncs && !slices.ContainsFunc(w.running(), func(s *syncer) bool { return s.ID == def.ID }) {
		return Result{}, fmt.Errorf("the sandbox has %d syncs, which is the limit; `sync_stop` one first", maxSyncs)
	}
	m := w.newMirror(ctx, def)
	res, err := m.pass(ctx, true, true)
	if err != nil || len(res.Needs) > 0 {
		m.watcher.Close()
		return res, err
	}
	w.StopSync(def.ID)
	w.launch(m, res.Files)
	return res, nil
}

// ResumeSync takes up a sync from an earlier run. The next Settle waits for it.
func (w *Workspace) ResumeSync(ctx context.Context, def Sync) { w.launch(w.newMirror(ctx, def), 0) }

func (w *Workspace) launch(m *mirror, files int) {
	ctx, stop := context.WithCancel(context.Background())
	s := &syncer{mirror: m, requests: make(chan chan struct{}), stop: stop, stopped: make(chan struct{}), files: files}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.syncs = append(slices.Clone(w.syncs), s)
	go s.run(ctx)
}

func (w *Workspace) running() []*syncer {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.syncs
}

// StopSync ends a sync, and returns how many files it has sent since the sandbox started.
func (w *Workspace) StopSync(id string) (files int) {
	for _, s := range w.running() {
		if s.ID == id {
			s.stop()
			<-s.stopped
			files += s.files
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.syncs = slices.DeleteFunc(slices.Clone(w.syncs), func(s *syncer) bool { return s.ID == id })
	return files
}

// Close ends every sync.
func (w *Workspace) Close() {
	for _, s := range w.running() {
		w.StopSync(s.ID)
	}
}

// Settle returns once the guest has every save that was made before the call, and notes what could not be sent.
func (w *Workspace) Settle(ctx context.Context) error {
	for _, s := range w.running() {
		done := make(chan struct{})
		for requests := s.requests; done != nil; {
			select {
			case requests <- done:
				requests = nil
			case <-done:
				done = nil
			case <-s.stopped:
				done = nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		s.mu.Lock()
		for _, advice := range s.advice {
			notes.Addf(ctx, "%s", advice)
		}
		s.advice = nil
		s.mu.Unlock()
	}
	return nil
}

func (s *syncer) run(ctx context.Context) {
	defer close(s.stopped)
	defer s.watcher.Close()
	timer := time.NewTimer(0)
	defer timer.Stop()
	var rest time.Duration // as long as the last pass took, so that a busy file cannot take all the time
	for gathering := s.watcher.Pending(); ; {
		request, timedOut := watch.Wait(ctx, s.watcher, timer.C, s.requests)
		if ctx.Err() != nil {
			return
		}
		if request == nil && !timedOut {
			if s.watcher.Pending() && !gathering {
				gathering = true
				timer.Reset(max(gather, rest))
			}
			continue
		}
		started := time.Now()
		if request != nil || !gathering {
			s.watcher.CatchUp(ctx)
		}
		s.step(ctx, request != nil)
		if request != nil {
			close(request)
		}
		took := time.Since(started)
		switch gathering, rest = false, took-10*time.Millisecond; {
		case s.watcher.Scanning() || s.failure != "":
			timer.Reset(max(scanEvery, 10*took))
		case len(s.gone) > 0:
			timer.Reset(deleteAfter - time.Since(s.lastGone))
		default:
			timer.Stop()
		}
	}
}

// step makes a pass if there is anything to do. A call is waiting for an urgent one.
func (s *syncer) step(ctx context.Context, urgent bool) {
	if s.ripe = time.Since(s.lastGone) >= deleteAfter; s.ripe || urgent {
		s.watcher.Mark(slices.Collect(maps.Keys(s.gone))...)
	}
	if !s.watcher.Pending() {
		return
	}
	ctx, advice := notes.Collect(ctx)
	res, err := s.pass(ctx, urgent, false)
	if res.Conflicts.Count > 0 {
		notes.Addf(ctx, "Sync left these alone, because both the host and the sandbox changed them: %s. %s", res.Conflicts.Names(), Resolving)
	}
	if res.Skipped.Count > 0 {
		notes.Addf(ctx, "Sync could not send these (%s): %s.", res.Skipped.First[0].Reason, res.Skipped.Names())
	}
	if failure := fmt.Sprint(err); err == nil {
		s.failure = ""
	} else if s.watcher.Reset(); failure != s.failure && !errors.Is(err, context.Canceled) {
		s.failure = failure
		notes.Addf(ctx, "The sync %s of %s met a problem, and keeps trying: %v.", s.ID, s.Host, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	const maxAdvice = 8
	s.files, s.advice = s.files+res.Files, append(s.advice, advice.Take()...)
	s.advice = s.advice[max(0, len(s.advice)-maxAdvice):]
}

// Resolving is the way out of a conflict.
const Resolving = "To settle one, `upload` the host's file, or `download` the sandbox's with overwrite."
