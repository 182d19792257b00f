package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

// change is a guest path that differs from the base.
type change struct {
	path   string // absolute
	origin *base.Origin
	old    base.Record // Absent for a new path
	now    tree.Entry  // as the guest describes it, with a digest
	// implied marks a folder that came or went along with a changed path in it.
	implied bool
}

// name is the change's path in its origin's guest folder.
func (c *change) name() string {
	if c.origin.Single {
		return path.Base(c.path)
	}
	return c.origin.Name(c.path)
}

const maxNewPaths = 200_000

var (
	errNoBase = errors.New("nothing has been uploaded or synced to this sandbox, so there is nothing to compare with. " +
		"Start with `upload` or `sync_start`, or use `download` for files that were made in the sandbox")
	errTooManyNew = fmt.Errorf("the sandbox has over %d new paths, which is the limit; name what was generated in a .gitignore there", maxNewPaths)
)

// selection is the guest paths that a call is about, or patterns for them. None is all.
type selection []string

func selectionOf(given []string) (s selection) {
	for _, name := range given {
		s = append(s, GuestPath(name))
	}
	return s
}

func (s selection) has(guestPath string) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(wanted string) bool {
		matched, _ := path.Match(wanted, guestPath) // a malformed pattern can still be a name
		return matched || wanted == guestPath || tree.Below(guestPath, strings.TrimSuffix(wanted, "/"))
	})
}

// changes compares the guest with the base, and returns what differs in name order. It needs the lock.
func (w *Workspace) changes(ctx context.Context, only selection) (all []*change, _ error) {
	if w.base.Len() == 0 {
		return nil, errNoBase
	}
	counts := map[*base.Origin]int{}
	for _, r := range w.base.All() {
		counts[r.Origin]++
	}
	batch := w.base.Begin()
	for origin, count := range counts {
		c := comparison{Workspace: w, origin: origin, only: only, suspects: map[string]*change{}, occupied: map[string]bool{}}
		found, err := c.run(ctx, count, batch)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	slices.SortFunc(all, func(a, b *change) int { return strings.Compare(a.path, b.path) })
	for _, wanted := range only {
		if !slices.ContainsFunc(all, func(c *change) bool { return selection{wanted}.has(c.path) }) {
			notes.Addf(ctx, "Nothing has changed at %s, or it is ignored.", quoted(wanted))
		}
	}
	return all, batch.Commit()
}

// comparison finds the changes of one origin.
type comparison struct {
	*Workspace
	origin *base.Origin
	only   selection

	suspects map[string]*change // by guest path; a stamp does not vouch for them
	occupied map[string]bool    // the new folders that hold anything, ignored or not
}

func (c *comparison) run(ctx context.Context, records int, batch *base.Batch) ([]*change, error) {
	seen := make(map[*base.Record]struct{}, records)
	root, err := wire.StatPath.Call(ctx, c.Guest, guestRoot(c.origin))
	if err == nil && root.Kind == tree.Folder && !c.origin.Single {
		err = c.scan(ctx, seen)
	}
	if err != nil {
		return nil, err
	}
	// What the scan did not show is gone, or was sent although it is ignored.
	var unseen []*change
	for guestPath, r := range c.base.All() {
		if _, ok := seen[r]; !ok && r.Origin == c.origin && (guestPath != c.origin.Guest || c.origin.Single) && c.only.has(guestPath) {
			c.suspects[guestPath] = &change{path: guestPath, origin: c.origin, old: *r}
			unseen = append(unseen, c.suspects[guestPath])
		}
	}
	if root.Kind == tree.Folder {
		if err := c.describe(ctx, unseen, wire.WithStamp); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(c.suspects, func(_ string, s *change) bool { return unchanged(&s.old, &s.now) })
	files := slices.DeleteFunc(slices.Collect(maps.Values(c.suspects)), func(s *change) bool { return s.now.Kind != tree.File })
	if err := c.describe(ctx, files, wire.WithDigest); err != nil {
		return nil, err
	}
	return c.conclude(ctx, batch), nil
}

func unchanged(old *base.Record, now *tree.Entry) bool {
	return now.Kind == tree.File && now.Stamp.Matches(old.GuestStamp) || now.State == old.State
}

func (c *comparison) scan(ctx context.Context, seen map[*base.Record]struct{}) error {
	req := wire.TreeRequest{Path: c.origin.Guest, Detail: wire.WithStamp, Ignore: &c.origin.Rules}
	fresh := 0
	return Fetch(ctx, c.Guest, req, 0, func(e *tree.Entry, _ *tree.Reader) error {
		guestPath := c.origin.GuestPath(e.Path)
		if folder, _ := tree.Split(guestPath); c.suspects[folder] != nil {
			c.occupied[folder] = true
		}
		r := c.base.Get(guestPath)
		switch {
		case e.Kind == tree.Omitted || e.Kind == tree.Absent || !c.only.has(guestPath):
		case r != nil && r.Origin == c.origin:
			if seen[r] = struct{}{}; !unchanged(r, e) {
				c.suspects[guestPath] = &change{path: guestPath, origin: c.origin, old: *r, now: *e}
			}
		case r == nil && c.base.OriginAbove(guestPath) == c.origin:
			if fresh++; fresh > maxNewPaths {
				return errTooManyNew
			}
			c.suspects[guestPath] = &change{path: guestPath, origin: c.origin, now: *e}
		}
		return nil
	})
}

func (c *comparison) describe(ctx context.Context, changes []*change, detail wire.Detail) error {
	slices.SortFunc(changes, func(a, b *change) int { return strings.Compare(a.path, b.path) })
	return c.fetchChanges(ctx, changes, detail, 0, func(changed *change, e *tree.Entry, _ *tree.Reader) error {
		if changed.now = *e; detail == wire.WithDigest && e.Kind == tree.File && e.Digest == (tree.Digest{}) {
			return errOutOfStep
		}
		return nil
	})
}

// conclude drops the suspects that are as they were, and stamps them anew, as every file of a clone needs once.
func (c *comparison) conclude(ctx context.Context, batch *base.Batch) (found []*change) {
	holdsChange := map[string]bool{}
	for _, guestPath := range slices.Backward(slices.Sorted(maps.Keys(c.suspects))) {
		s := c.suspects[guestPath]
		switch {
		case s.now.Kind == tree.Omitted:
			notes.Addf(ctx, "%s is left out: %s.", quoted(shortPath(guestPath)), quoted(s.now.Reason))
		case s.now.State == s.old.State:
			if s.old.GuestStamp = s.now.Stamp; s.now.Stamp != 0 {
				batch.Set(guestPath, s.old)
			}
		case s.old.Kind == tree.Absent && s.now.Kind == tree.Folder && c.occupied[guestPath] && !holdsChange[guestPath]:
		default:
			s.implied = holdsChange[guestPath] && min(s.old.Kind, s.now.Kind) == tree.Absent && cmp.Or(s.old.Kind, s.now.Kind) == tree.Folder
			found, holdsChange[path.Dir(guestPath)] = append(found, s), true
		}
	}
	return found
}

// fetchChanges visits the guest's entry for each change, an origin at a time.
func (w *Workspace) fetchChanges(ctx context.Context, changes []*change, detail wire.Detail, limit int64, visit func(*change, *tree.Entry, *tree.Reader) error) error {
	for _, group := range byOrigin(changes) {
		names := make([]string, len(group))
		for i, c := range group {
			names[i] = c.name()
		}
		err := fetchNamed(ctx, w.Guest, guestRoot(group[0].origin), names, detail, limit, func(i int, e *tree.Entry, r *tree.Reader) error {
			return visit(group[i], e, r)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// byOrigin splits changes into groups, and keeps their order in each.
func byOrigin(changes []*change) (groups [][]*change) {
	places := map[*base.Origin]int{}
	for _, c := range changes {
		i, known := places[c.origin]
		if !known {
			i, places[c.origin], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], c)
	}
	return groups
}

// Changed returns the guest paths that an apply would carry.
func (w *Workspace) Changed(ctx context.Context) (list Items, _ error) {
	if err := w.lock(ctx); err != nil {
		return list, err
	}
	defer w.unlock()
	if w.base.Len() == 0 {
		return list, nil
	}
	changes, err := w.changes(ctx, nil)
	for _, c := range changes {
		if !c.implied {
			list.add(shortPath(c.path), c.verb())
		}
	}
	return list, err
}

func (c *change) verb() string {
	switch {
	case c.old.Kind == tree.Absent:
		return "added"
	case c.now.Kind == tree.Absent:
		return "deleted"
	default:
		return "modified"
	}
}
