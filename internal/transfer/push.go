package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/sched"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

var errTooMany = fmt.Errorf("it holds over %d entries, which is the limit; `exclude` some, or send an archive", tree.MaxEntries)

// openHost opens a path through the guard, with the folder that package tree works in.
func openHost(rules *hostpath.Rules, path string, access hostpath.Access) (place *hostpath.Place, root tree.Dir, err error) {
	if place, err = rules.Open(path, access); err != nil {
		return nil, -1, err
	}
	defer place.Close()
	root, err = tree.OpenRoot(place.Root)
	return place, root, err
}

// guestRoot returns the guest folder in which an origin's entries are named.
func guestRoot(o *base.Origin) string {
	if o.Single {
		return path.Dir(o.Guest)
	}
	return o.Guest
}

// push sends entries of one origin, and moves the base forward for those that arrive. It needs the lock.
type push struct {
	*Workspace
	origin  *base.Origin
	root    tree.Dir
	batch   *base.Batch
	entries []tree.Entry // an Absent one deletes; each gets the reason why it did not arrive
	// careful leaves alone what the guest has changed.
	careful bool
	// stoppedAt is the entry that made the guest give up, if one did.
	stoppedAt *tree.Entry
}

func (p *push) size() (total int64) {
	for i := range p.entries {
		total += p.entries[i].Size
	}
	return total
}

func (p *push) run(ctx context.Context) error {
	if len(p.entries) == 0 {
		return nil
	}
	size := p.size()
	meter := progress.NewMeter(ctx, "Sending files", size)
	if size > 4*tree.ChunkSize {
		defer sched.Widen()()
	}
	kept := make([]base.Location, len(p.entries))
	answers, err := sendAtMost(ctx, p.Guest, guestRoot(p.origin), len(p.entries), func(w *tree.Writer) error {
		cursor := tree.Cursor{Root: p.root}
		defer cursor.Close()
		var i int
		w.Hash, w.Small = true, func(e *tree.Entry, content []byte) {
			kept[i] = p.batch.Keep(p.origin.GuestPath(e.Path), e.Digest, content)
		}
		for i = range p.entries {
			if err := p.send(w, &cursor, &p.entries[i], meter); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && len(answers) > 0 && !p.madeLasting(ctx) {
		return err
	}
	for i, answer := range answers {
		p.record(&p.entries[i], answer, kept[i])
	}
	if len(answers) == len(p.entries) || ctx.Err() != nil || errors.Is(err, wire.ErrLost) {
		return err
	}
	if e := &p.entries[len(answers)]; e.If == tree.IfUnchanged && err != nil && strings.Contains(err.Error(), e.Path) {
		p.stoppedAt = e
	}
	return cmp.Or(err, errOutOfStep)
}

// madeLasting has the guest write out what it answered for, which it does only at the end of a
// stream. A VM that died before then may have the old files, which the base must go on describing.
func (p *push) madeLasting(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_, err := sendAtMost(ctx, p.Guest, guestRoot(p.origin), 0, func(*tree.Writer) error { return nil })
	return err == nil
}

func (p *push) send(w *tree.Writer, cursor *tree.Cursor, e *tree.Entry, meter *progress.Meter) error {
	var content io.ReadCloser
	if e.Kind == tree.File {
		dir, name, err := cursor.Reach(e.Path)
		var now tree.Entry
		if err == nil {
			content, now, err = dir.Open(name)
		}
		if e.State, e.Time, e.Stamp = now.State, now.Time, now.Stamp; err != nil {
			e.Kind, e.Reason = tree.Omitted, err.Error()
		} else {
			defer content.Close()
		}
	}
	if p.careful {
		e.If = tree.IfUnchanged
		if r := p.base.Get(p.origin.GuestPath(e.Path)); r != nil {
			e.Base, e.BaseStamp = r.State, r.GuestStamp
		}
	}
	if p.origin.Single {
		e.Path = path.Base(p.origin.Guest)
	}
	if content == nil {
		return w.Describe(e)
	}
	return w.SendFile(e, meter.Reader(content))
}

func (p *push) record(e *tree.Entry, answer Answer, kept base.Location) {
	guestPath := p.origin.GuestPath(e.Path)
	old := p.base.Get(guestPath)
	switch {
	case e.Kind == tree.Absent && answer.Reason == tree.ErrNotEmpty.Error(): // what the guest has in it stays
	case answer.Reason == tree.ErrChanged.Error() && old != nil && old.State == e.State: // the host's copy was only touched
		touched := *old
		touched.Time, touched.HostStamp = e.Time, e.Stamp
		p.batch.Set(guestPath, touched)
		return
	default:
		if e.Reason = cmp.Or(e.Reason, answer.Reason); e.Reason != "" {
			return
		}
	}
	p.batch.Set(guestPath, base.Record{
		State: e.State, Origin: p.originFor(guestPath, e.Kind), Time: e.Time, HostStamp: e.Stamp, GuestStamp: answer.Stamp, Content: kept,
	})
}

// originFor decides where a path is applied to. Two host folders can be sent to one in the guest. What is
// new there then belongs to the first, unless the second is synced or is the project.
func (p *push) originFor(guestPath string, kind tree.Kind) *base.Origin {
	switch old := p.base.Get(guestPath); {
	case old == nil:
		return p.origin
	case p.origin.Single && old.Origin.HostPath(guestPath) == p.origin.Host,
		kind == tree.Folder && old.Kind == tree.Folder && !p.careful && p.origin.Host != p.Project:
		return old.Origin
	default:
		return p.origin
	}
}

// recordRoot makes the origin's folder known, and stores its rules.
func (p *push) recordRoot() {
	r := base.Record{State: tree.State{Kind: tree.Folder}, Origin: p.originFor(p.origin.Guest, tree.Folder)}
	if r.Origin == p.origin {
		p.batch.Set(p.origin.Guest, r)
	}
}
