package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/inside"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/undo"
	"sandbox-mcp/internal/wire"
)

// ApplyRequest asks for the guest's changes to be carried to the host.
type ApplyRequest struct {
	Guard   hostpath.Guard
	Paths   []string
	Commits bool
	// Reviewer, if set, gets only what a diff has shown to that reviewer.
	Reviewer string
	// Asked says that the approvals have been sought, so that what the guard still refuses is skipped.
	Asked bool
}

const (
	changedAgain = "it changed again after `diff` showed it"
	notShown     = "the diff did not show it"
)

// Apply carries the guest's changes to the host, and moves the base forward.
func (w *Workspace) Apply(ctx context.Context, req ApplyRequest) (Result, error) {
	if err := w.lock(ctx); err != nil {
		return Result{}, err
	}
	defer w.unlock()
	if req.Commits {
		return w.applyCommits(ctx, req)
	}
	changes, err := w.changes(ctx, selectionOf(req.Paths))
	if err != nil {
		return Result{}, err
	}
	a := &application{Workspace: w, rules: map[*base.Origin]*hostpath.Rules{}}
	if a.shown, err = w.base.Shown(req.Reviewer); err != nil {
		return Result{}, err
	}
	changes = slices.DeleteFunc(changes, func(c *change) bool { return !a.reviewed(c, req) || !a.permitted(ctx, c, req) })
	if len(a.Needs) > 0 && !req.Asked {
		return Result{Needs: a.Needs}, nil
	}
	a.Needs, a.batch = nil, w.base.Begin()
	a.undo = undo.Operation{Store: w.Undo, Label: fmt.Sprintf("apply from sandbox %q", w.Name), Mark: w.path(undoneFile)}
	a.meter = progress.NewMeter(ctx, "Applying changes", 0)
	reviewed := len(a.shown)
	for _, group := range byOrigin(changes) {
		if err = a.carry(ctx, group); err != nil {
			err = fmt.Errorf("apply stopped after %s, which `sandbox-mcp undo` takes back: %w", plural.Of(a.Applied.Count, "file"), explainLimit(err))
			break
		}
	}
	if err = cmp.Or(err, a.undo.Close(), a.batch.Commit()); len(a.shown) < reviewed {
		err = cmp.Or(err, w.base.SetShown(req.Reviewer, a.shown))
	}
	if a.Undoable = a.undo.Used(); reviewed > 0 && a.unseen.Count > 0 {
		notes.Addf(ctx, "These were applied although no `diff` had shown them: %s.", a.unseen.Names())
	}
	return a.Result, err
}

// application is one apply.
type application struct {
	*Workspace
	Result
	shown  base.Shown
	unseen Items
	rules  map[*base.Origin]*hostpath.Rules
	batch  *base.Batch
	undo   undo.Operation
	meter  *progress.Meter
}

func (a *application) reviewed(c *change, req ApplyRequest) bool {
	shown, wasShown := a.shown[c.path]
	switch {
	case wasShown && shown != c.now.State:
		a.Conflicts.add(shortPath(c.path), changedAgain)
	case !wasShown && req.Reviewer != "":
		a.Skipped.add(shortPath(c.path), notShown)
	default:
		return true
	}
	return false
}

func (a *application) permitted(ctx context.Context, c *change, req ApplyRequest) bool {
	if a.rules[c.origin] == nil {
		a.rules[c.origin] = rulesForWriting(ctx, req.Guard, c.origin.Host)
	}
	rules := a.rules[c.origin]
	refused := cmp.Or(rules.Check(c.origin.Host, hostpath.Write), rules.Check(c.origin.HostPath(c.path), hostpath.Write))
	if refused == nil {
		return true
	}
	// Changes are in name order, so a folder is asked about before what it holds.
	covered := slices.ContainsFunc(a.Needs, func(asked hostpath.RefusedError) bool { return inside.Folder(refused.Path, asked.Path) })
	if !covered && !refused.Final && len(a.Needs) <= maxItems {
		a.Needs = append(a.Needs, *refused)
	}
	switch {
	case covered && !c.implied:
		a.Skipped.add(shortPath(c.path), refused.Reason)
	case !covered:
		a.skipRefused(shortPath(c.path), refused)
	}
	return false
}

// carry applies the changes of one origin: deletions from the bottom up, then folders and links, then files.
func (a *application) carry(ctx context.Context, changes []*change) error {
	origin := changes[0].origin
	place, root, err := a.open(origin)
	if err != nil {
		for _, c := range changes {
			a.Skipped.add(shortPath(c.path), err.Error())
		}
		return nil
	}
	defer root.Close()
	receiver := &tree.Receiver{Root: root, Hash: true, Spelling: true}
	receiver.Changing = func(old *tree.Node, e *tree.Entry) error {
		return a.undo.Keep(ctx, place.Path("."), old, e.State, origin.GuestPath(e.Path))
	}
	defer receiver.Close()
	var deletions, others, files []*change
	for _, c := range changes {
		switch c.now.Kind {
		case tree.Absent:
			deletions = append(deletions, c)
		case tree.File:
			files = append(files, c)
		default:
			others = append(others, c)
		}
	}
	slices.Reverse(deletions)
	for _, c := range slices.Concat(deletions, others) {
		if err := cmp.Or(ctx.Err(), a.put(receiver, c, nil)); err != nil {
			return err
		}
	}
	return a.fetchChanges(ctx, files, wire.WithContent, a.room(root), func(c *change, e *tree.Entry, r *tree.Reader) error {
		if e.Digest = c.now.Digest; e.State != c.now.State {
			a.Conflicts.add(shortPath(c.path), changedAgain)
			return nil
		}
		return a.put(receiver, c, a.meter.Reader(r))
	})
}

func (a *application) open(origin *base.Origin) (*hostpath.Place, tree.Dir, error) {
	if !hostfs.Exists(filepath.Dir(origin.Host)) || !origin.Single && !hostfs.Exists(origin.Host) {
		return nil, -1, errors.New("the host folder that it came from is gone")
	}
	place, root, err := openHost(a.rules[origin], origin.Host, hostpath.Write)
	if err == nil && origin.Single == (place.Name == ".") {
		root.Close()
		return nil, -1, errors.New("what it came from on the host has been replaced")
	}
	return place, root, err
}

// put makes one change on the host. It fails only if no other could be made either.
func (a *application) put(receiver *tree.Receiver, c *change, content io.Reader) error {
	e := tree.Entry{Path: c.name(), State: c.now.State, Time: c.now.Time, If: tree.IfUnchanged, Base: c.old.State, BaseStamp: c.old.HostStamp}
	if c.origin.Single {
		e.Path = filepath.Base(c.origin.Host)
	}
	var small bytes.Buffer
	if content != nil && e.Size <= tree.ChunkSize {
		content = io.TeeReader(content, &small)
	}
	name := shortPath(c.path)
	switch err := receiver.Put(&e, content); {
	case tree.Fatal(err):
		return fmt.Errorf("write %s: %w", quoted(name), err)
	case errors.Is(err, tree.ErrNotEmpty) && e.Kind == tree.Absent: // the host has more in it, which stays
		c.implied = true
	case errors.Is(err, tree.ErrDiffers):
		a.Conflicts.add(name, changedAgain)
		return nil
	case errors.Is(err, tree.ErrChanged) || errors.Is(err, tree.ErrNotEmpty) || errors.Is(err, tree.ErrCollision):
		a.Conflicts.add(name, err.Error())
		return nil
	case err != nil:
		a.Skipped.add(name, err.Error())
		return nil
	}
	r := base.Record{State: e.State, Origin: c.origin, Time: e.Time, HostStamp: e.Stamp, GuestStamp: c.now.Stamp}
	if small.Len() > 0 {
		r.Content = a.batch.Keep(c.path, e.Digest, small.Bytes())
	}
	a.batch.Set(c.path, r)
	if _, wasShown := a.shown[c.path]; !wasShown && !c.implied {
		a.unseen.add(name, "")
	}
	if delete(a.shown, c.path); !c.implied {
		a.Applied.add(name, strings.TrimSpace(c.verb()+" "+a.elsewhere(c)))
	}
	return nil
}
