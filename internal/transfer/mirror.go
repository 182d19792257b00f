package transfer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/inside"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/transfer/watch"
	"sandbox-mcp/internal/tree"
)

// mirror makes the passes of a sync, one at a time.
type mirror struct {
	*Workspace
	Sync
	source  *source
	watcher *watch.Watcher

	rules    *hostpath.Rules
	judged   time.Time
	trusted  bool            // the root has been seen to hold something since it last appeared
	gone     map[string]bool // deletions that are waiting
	lastGone time.Time
	ripe     bool   // they had waited long enough when this pass began, so it looks at them all
	failure  string // of the last pass
	// refused is what the host had at each path that did not arrive. It is not sent again until that changes.
	refused map[string]tree.Entry
}

func (w *Workspace) newMirror(ctx context.Context, def Sync) *mirror {
	return &mirror{
		Workspace: w, Sync: def, source: newSource(ctx, def.Host, def.Exclude, def.Include),
		gone: map[string]bool{}, refused: map[string]tree.Entry{},
		watcher: watch.New(def.Host, w.path(MarkersFolder+"/"+rand.Text())),
	}
}

// MarkersFolder lies in a sandbox's own folder, and is of no use once its keeper has ended.
const MarkersFolder = "sync-markers"

// pass sends what differs from the base among the paths that the watcher names. The first is the one that starts the sync.
func (m *mirror) pass(ctx context.Context, urgent, first bool) (res Result, _ error) {
	if err := m.lock(ctx); err != nil {
		return res, err
	}
	defer m.unlock()
	paths, rootMoved := m.watcher.Take()
	m.trusted = m.trusted && !rootMoved
	place, root, err := m.open()
	if err != nil {
		m.trusted = false
		clear(m.gone)
		return res, err
	}
	defer root.Close()
	p := &push{Workspace: m.Workspace, root: root, batch: m.base.Begin(), careful: true}
	p.origin = m.base.Origin(base.Origin{Host: m.Host, Guest: m.To, Rules: m.source.rules})
	recorded, present := p.recordedAt(paths), map[string]bool{}
	found, err := m.source.plan(ctx, place, root, survey{paths: paths, enter: m.watcher.Add, known: atOrAbove(recorded), wanted: func(n *tree.Node) bool {
		present[n.Path] = true
		return m.differs(p, n)
	}})
	if err != nil || first && len(found.needs) > 0 {
		return Result{Needs: found.needs}, err
	}
	m.trusted = m.trusted || len(present) > 0
	p.entries = found.takeEntries(m.deletions(p, recorded, present, found, urgent))
	res.Path = p.origin.Guest
	afresh := first || m.base.Get(res.Path) == nil // or the workspace has been wiped
	if afresh {
		err = p.runFirst(ctx)
	} else {
		err = p.run(ctx)
	}
	if p.stoppedAt != nil && !first { // as on a full disk; the next pass goes on without it
		m.refused[p.stoppedAt.Path] = *p.stoppedAt
	}
	if err := cmp.Or(err, p.batch.Commit()); err != nil {
		return res, err
	}
	m.tally(p, &res)
	if first {
		res.Skipped.addAll(found.skipped)
	}
	if afresh {
		err = m.sendRepository(ctx, m.source, m.rules, found.omitted, &res)
	}
	return res, err
}

func (m *mirror) open() (*hostpath.Place, tree.Dir, error) {
	if time.Since(m.judged) > time.Second {
		m.rules, m.judged = m.Guard().Rules(), time.Now()
	}
	place, root, err := openHost(m.rules, m.Host, hostpath.Read)
	if err == nil && place.Name != "." {
		root.Close()
		return nil, -1, errors.New(m.Host + " is not a folder; use `upload` for one file")
	}
	return place, root, err
}

// own returns the base's record of a path, unless that came from elsewhere on the host.
func (p *push) own(name string) *base.Record {
	guestPath := p.origin.GuestPath(name)
	r := p.base.Get(guestPath)
	if r != nil && r.Origin != p.origin && r.Origin.HostPath(guestPath) != p.origin.HostPath(guestPath) {
		return nil
	}
	return r
}

func (m *mirror) differs(p *push, n *tree.Node) bool {
	if was, ok := m.refused[n.Path]; ok && (n.Stamp.Matches(was.Stamp) || n.Time == was.Time && n.Identify().State == was.State) {
		return false
	}
	switch r := p.own(n.Path); {
	case r == nil:
		return true
	case n.Kind != tree.File:
		return n.State != r.State
	case n.Stamp.Matches(r.HostStamp):
		return false
	case n.Time != r.Time || n.Size != r.Size:
		return true
	default:
		now := n.Identify()
		if now.State == r.State && now.Stamp != 0 {
			stamped := *r
			stamped.HostStamp = now.Stamp
			p.batch.Set(p.origin.GuestPath(n.Path), stamped)
		}
		return now.State != r.State
	}
}

// deletions returns, from the bottom up, the recorded paths that the walk should have met and did not.
// Unless they have waited, or are in the way of something new, it leaves them for later.
func (m *mirror) deletions(p *push, recorded []string, present map[string]bool, found plan, urgent bool) (entries []tree.Entry) {
	gone := slices.DeleteFunc(recorded, func(name string) bool {
		was, refused := m.refused[name]
		return !m.trusted || present[name] || atOrBelow(found.omitted, name) || refused && was.Kind == tree.Absent
	})
	if slices.ContainsFunc(gone, func(name string) bool { return !m.gone[name] }) {
		m.lastGone = time.Now()
	}
	inTheWay := len(gone) > 0 && slices.ContainsFunc(found.send, func(e *planned) bool {
		r := p.own(e.path)
		return r != nil && r.Kind == tree.Folder && e.kind != tree.Folder
	})
	ripe := urgent || m.ripe && time.Since(m.lastGone) >= deleteAfter
	if ripe {
		clear(m.gone)
	}
	if !ripe && !inTheWay {
		for _, name := range gone {
			m.gone[name] = true
		}
		return nil
	}
	slices.Sort(gone)
	for _, name := range slices.Backward(slices.Compact(gone)) {
		entries = append(entries, tree.Entry{Path: name})
	}
	return entries
}

// recordedAt returns the origin's paths in the base that are among the given ones or below them.
func (p *push) recordedAt(paths []string) (names []string) {
	folders := map[string]bool{}
	for _, name := range paths {
		if r := p.own(name); name == watch.Everything || r != nil && r.Kind == tree.Folder {
			folders[name] = true
		} else if r != nil {
			names = append(names, name)
		}
	}
	if len(folders) == 0 {
		return names
	}
	for guestPath := range p.base.All() {
		if guestPath == p.origin.Guest || !inside.Folder(guestPath, p.origin.Guest) {
			continue
		}
		if name := p.origin.Name(guestPath); atOrBelow(folders, name) && p.own(name) != nil {
			names = append(names, name)
		}
	}
	return names
}

// atOrAbove returns a test for the paths and the folders above them. Most passes never use it, and pay nothing.
func atOrAbove(paths []string) func(string) bool {
	set := sync.OnceValue(func() map[string]bool {
		set := map[string]bool{}
		for _, path := range paths {
			addWithFolders(set, path)
		}
		return set
	})
	return func(path string) bool { return set()[path] }
}

// tally counts a pass, and remembers what the guest refused.
func (m *mirror) tally(p *push, res *Result) {
	cursor := tree.Cursor{Root: p.root}
	defer cursor.Close()
	p.entries = slices.DeleteFunc(p.entries, func(e tree.Entry) bool {
		if e.Kind != tree.Omitted {
			if delete(m.refused, e.Path); e.Reason != "" {
				m.refused[e.Path] = e
			}
			return false
		}
		// A file that changed while it was read has caused another event. One that cannot be read is news once.
		now := cursor.Node(e.Path).Identify()
		if now.Kind == tree.Omitted {
			m.refused[e.Path] = cursor.Node(e.Path).Entry
		}
		return now.Kind != tree.Omitted
	})
	res.count(p.entries)
}
