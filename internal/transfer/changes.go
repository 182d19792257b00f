package transfer

import (
	"context"
	"errors"
	"fmt"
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
	recorded := map[*base.Origin][]recordAt{}
	for guestPath, r := range w.base.All() {
		recorded[r.Origin] = append(recorded[r.Origin], recordAt{guestPath, r})
	}
	batch := w.base.Begin()
	for origin, records := range recorded {
		c := comparison{Workspace: w, origin: origin, only: only, suspects: map[string]*change{}, occupied: map[string]bool{}}
		found, err := c.run(ctx, records, batch)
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

// elsewhere returns the change's path on the host, or "" if that is the project's path of the same name.
func (w *Workspace) elsewhere(c *change) string {
	if host := c.origin.HostPath(c.path); host != path.Join(w.Project, shortPath(c.path)) {
		return host
	}
	return ""
}
