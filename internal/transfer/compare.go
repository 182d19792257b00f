package transfer

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

// comparison finds the changes of one origin.
type comparison struct {
	*Workspace
	origin *base.Origin
	only   selection

	suspects map[string]*change // by guest path; a stamp does not vouch for them
	occupied map[string]bool    // the new folders that hold anything, ignored or not
}

type recordAt struct {
	path string // in the guest
	*base.Record
}

// run is given all the origin's records.
func (c *comparison) run(ctx context.Context, records []recordAt, batch *base.Batch) ([]*change, error) {
	seen := make(map[*base.Record]struct{}, len(records))
	root, err := wire.StatPath.Call(ctx, c.Guest, guestRoot(c.origin))
	if err == nil && root.Kind == tree.Folder && !c.origin.Single {
		err = c.scan(ctx, seen)
	}
	if err != nil {
		return nil, err
	}
	if root.Kind != tree.Folder {
		notes.Addf(ctx, "%s is gone from the sandbox. That deletes nothing on the host.", quoted(guestRoot(c.origin)))
		return nil, nil
	}
	// What the scan did not show is gone, or was sent although it is ignored.
	var unseen []*change
	for _, r := range records {
		if _, ok := seen[r.Record]; !ok && (r.path != c.origin.Guest || c.origin.Single) && c.only.has(r.path) {
			c.suspects[r.path] = &change{path: r.path, origin: c.origin, old: *r.Record}
			unseen = append(unseen, c.suspects[r.path])
		}
	}
	if err := c.describe(ctx, unseen, wire.WithStamp); err != nil {
		return nil, err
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
		case s.now.Kind == tree.Absent && isWorkingCopy(c.origin):
			batch.Set(guestPath, base.Record{})
		case s.old.Kind == tree.Absent && s.now.Kind == tree.Folder && c.occupied[guestPath] && !holdsChange[guestPath]:
		default:
			s.implied = holdsChange[guestPath] && min(s.old.Kind, s.now.Kind) == tree.Absent && cmp.Or(s.old.Kind, s.now.Kind) == tree.Folder
			found, holdsChange[path.Dir(guestPath)] = append(found, s), true
		}
	}
	return found
}

// isWorkingCopy finds a file that was uploaded under another name or outside the workspace. To remove it is to tidy up.
func isWorkingCopy(o *base.Origin) bool {
	return o.Single && (path.Base(o.Guest) != path.Base(o.Host) || !tree.Below(o.Guest, wire.Workspace))
}
