// Package hostpath decides which of the host's paths a tool may read or write,
// and opens them so that no link leads elsewhere. Start from Guard. Asking a
// person is left to the caller, which then adds the answer to Guard.Approved.
package hostpath

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sandbox-mcp/internal/inside"
)

// Access is what is done with a path.
type Access int

// The kinds of access.
const (
	Read Access = iota
	Write
)

func (a Access) String() string { return [...]string{"read", "write"}[a] }

// Guard is a project's policy, as plain data. Its paths are absolute.
type Guard struct {
	Project, Home string
	Roots, Denied []string // the settings host.roots and host.denied
	Private       []string // our own settings and state
	Programs      []string // more that the host runs, besides the built-in list
	Approved      []string // by a person; with links resolved
}

// With returns the guard with more approved paths.
func (g Guard) With(approved ...string) Guard {
	g.Approved = slices.Concat(g.Approved, approved)
	return g
}

// RefusedError says why a path may not be used.
type RefusedError struct {
	Path   string // what a person would have to approve
	Reason string
	Final  bool // no approval opens it
}

func (r *RefusedError) Error() string { return fmt.Sprintf("%q %s", r.Path, r.Reason) }

// Rules is a Guard with its links resolved, as they were when it was made.
type Rules struct {
	Guard
	roots, approved           []string
	denied, private, programs []string // folded
	home                      string   // folded
}

// Rules reads the disk, so make them once for each operation.
func (g Guard) Rules() *Rules {
	r := &Rules{Guard: g, approved: g.Approved, roots: []string{g.Project}}
	for _, root := range g.Roots {
		if resolved, err := resolve(root); err == nil {
			r.roots = append(r.roots, resolved)
		}
	}
	home, err := resolve(g.Home)
	if err != nil {
		home = g.Home
	}
	r.home = fold(home)
	r.denied = spellings(slices.Concat(g.Denied, deniedPaths, under(home, deniedInHome)))
	r.private = spellings(g.Private)
	r.programs = spellings(slices.Concat(g.Programs, under(home, programsInHome), under(home, programNames), under(g.Project, programNames)))
	return r
}

func under(dir string, names []string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// spellings folds each path, and what it leads to if that is elsewhere.
func spellings(paths []string) (folded []string) {
	for _, path := range paths {
		folded = append(folded, fold(path))
		if resolved, err := resolve(path); err == nil && resolved != path {
			folded = append(folded, fold(resolved))
		}
	}
	return folded
}

// Check judges a path that has no links in it. It returns nil if the access is allowed.
func (r *Rules) Check(path string, access Access) *RefusedError {
	folded := fold(path)
	if r.isDenied(folded) {
		return &RefusedError{Path: path, Reason: "is on the denied list (the built-in one, or host.denied), which no approval opens", Final: true}
	}
	depth, reason := r.sensitive(path, folded, access)
	// A sensitive place is opened only by naming it, never by naming a folder above it.
	opens := func(root string) bool { return inside.Folder(path, root) && depthOf(root) >= depth }
	switch {
	case slices.ContainsFunc(r.approved, opens) || slices.ContainsFunc(r.roots, opens):
		return nil
	case depth > 0:
		return &RefusedError{Path: path, Reason: reason}
	default:
		return &RefusedError{Path: path, Reason: "is outside the project directory and host.roots"}
	}
}

// Named reports whether a person has approved exactly this path.
func (r *Rules) Named(path string) bool { return slices.Contains(r.approved, path) }

func (r *Rules) isDenied(folded string) bool {
	for name := range strings.SplitSeq(folded, "/") {
		if slices.Contains(deniedNames, name) {
			return true
		}
	}
	return slices.ContainsFunc(r.denied, func(denied string) bool {
		if inside.Folder(folded, denied) {
			return true
		}
		if !strings.ContainsAny(denied, "*?[") {
			return false
		}
		names := strings.Split(folded, "/")
		matched, _ := filepath.Match(denied, strings.Join(names[:min(len(names), depthOf(denied)+1)], "/"))
		return matched
	})
}

// sensitive finds the deepest part of a path that needs an approval of its own. Zero is none.
func (r *Rules) sensitive(path, folded string, access Access) (depth int, reason string) {
	const runsCode = "can make the host run code"
	found := func(at int, why string) {
		if at > depth {
			depth, reason = at, why
		}
	}
	for _, private := range r.private {
		if inside.Folder(folded, private) {
			found(depthOf(private), "belongs to the settings and state of sandbox-mcp")
		}
	}
	at := 0
	for name := range strings.SplitSeq(folded, "/") {
		if access == Write && isProgramName(name) {
			found(at, runsCode)
		} else if name == ".git" {
			found(at, "is git's own, and may hold credentials")
		}
		at++
	}
	if access == Read {
		return depth, reason
	}
	for _, program := range r.programs {
		if inside.Folder(folded, program) {
			found(depthOf(program), runsCode)
		}
	}
	if strings.HasPrefix(folded, r.home+"/.") {
		found(depthOf(r.home)+1, runsCode)
	}
	if isHead(filepath.Base(path)) {
		found(depthOf(folded), "would let git take its folder for a repository, which "+runsCode)
	}
	return depth, reason
}

func depthOf(path string) int { return strings.Count(strings.TrimSuffix(path, "/"), "/") }
