package transfer

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer/hostgit"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/tree/ignore"
)

// source is a folder of the host with the filter that upload and sync share.
type source struct {
	dir        string
	rules      ignore.Rules
	filter     *ignore.Filter
	repository *hostgit.Repository // nil if the folder is in none
	prefix     string              // the folder's path in the repository

	tracked map[string]bool // from dir, with the folders above them
	index   os.FileInfo     // of the repository, when tracked was read
}

func newSource(ctx context.Context, dir string, exclude, include []string) *source {
	s := &source{dir: dir, rules: ignore.Rules{Exclude: exclude, Include: include}}
	var err error
	if s.repository, err = hostgit.Find(ctx, dir); err != nil {
		notes.Addf(ctx, "The files go without their history, because of this: %v.", err)
	}
	if s.repository != nil {
		s.prefix = strings.TrimPrefix(strings.TrimPrefix(dir, s.repository.Top), "/")
		// A folder of which git tracks nothing is wanted for itself, whatever those above say of it.
		if s.readTracked(ctx); s.prefix == "" || len(s.tracked) > 0 {
			s.rules.Outer = s.outerRules()
		}
	}
	s.filter = s.rules.Filter()
	s.filter.Tracked = func(path string) bool { return s.tracked[path] }
	return s
}

func (s *source) outerRules() (outer []ignore.Outer) {
	add := func(file, root string) {
		dir, err := os.Open(filepath.Dir(file))
		if err != nil {
			return
		}
		defer dir.Close()
		if text, _ := tree.Dir(dir.Fd()).ReadFile(filepath.Base(file), ignore.MaxFileSize); len(text) > 0 {
			outer = append(outer, ignore.Outer{Root: root, Text: string(text)})
		}
	}
	for _, file := range s.repository.ExcludeFiles() {
		add(file, s.prefix)
	}
	for dir, rest := s.repository.Top, s.prefix; rest != ""; {
		add(filepath.Join(dir, ".gitignore"), rest)
		name, below, _ := strings.Cut(rest, "/")
		dir, rest = filepath.Join(dir, name), below
	}
	return outer
}

// readTracked asks git only if its index has changed.
func (s *source) readTracked(ctx context.Context) {
	if s.repository == nil {
		return
	}
	index, err := os.Stat(s.repository.IndexFile())
	if err != nil || s.index != nil && os.SameFile(index, s.index) && index.ModTime().Equal(s.index.ModTime()) && index.Size() == s.index.Size() {
		return
	}
	paths, err := s.repository.Tracked(ctx)
	if err != nil {
		notes.Addf(ctx, "Every file counts as untracked, because of this: %v.", err)
		return
	}
	s.index, s.tracked = index, map[string]bool{}
	for _, path := range paths {
		if tree.Below(path, s.prefix) {
			addWithFolders(s.tracked, strings.TrimPrefix(path[len(s.prefix):], "/"))
		}
	}
}

// addWithFolders adds a path to the set, and the folders above it.
func addWithFolders(set map[string]bool, path string) {
	for ; path != "" && !set[path]; path, _ = tree.Split(path) {
		set[path] = true
	}
}

// plan is what a walk of a source found.
type plan struct {
	send    []*planned
	needs   []hostpath.RefusedError // secret files that are included, but not approved
	skipped Items
	omitted map[string]bool // only those that git tracks or the survey knows, since any number may be ignored
}

// planned is what a walk knows of an entry, in a third of the room, since a plan may hold millions.
type planned struct {
	path, target string
	size, time   int64
	stamp        tree.Stamp
	mode         uint32
	kind         tree.Kind
}

// takeEntries returns first, and then what there is to send, which the plan lets go of.
func (p *plan) takeEntries(first []tree.Entry) []tree.Entry {
	entries := slices.Grow(first, len(p.send))
	for _, e := range p.send {
		state := tree.State{Kind: e.kind, Mode: e.mode, Size: e.size, Target: e.target}
		entries = append(entries, tree.Entry{Path: e.path, State: state, Time: e.time, Stamp: e.stamp})
	}
	p.send = nil
	return entries
}

// survey says what to look at, and what of it to send.
type survey struct {
	paths  []string               // all, if none
	enter  func(tree.Dir, string) // optional
	wanted func(*tree.Node) bool  // optional; is shown all that exists and passes the filter
	known  func(path string) bool // optional; says which omitted paths to remember
}

func (s *source) plan(ctx context.Context, place *hostpath.Place, root tree.Dir, look survey) (p plan, _ error) {
	s.readTracked(ctx)
	p.omitted = map[string]bool{}
	omit := func(path, reason string) {
		if path != ".git" || !s.isRepository() { // its history is sent apart
			p.skipped.add(path, reason)
		}
		if s.tracked[path] || look.known != nil && look.known(path) {
			p.omitted[path] = true
		}
	}
	walker := tree.Walker{
		Enter: func(dir tree.Dir, path string) error {
			if look.enter != nil {
				look.enter(dir, path)
			}
			return s.filter.Enter(dir, path)
		},
		Omit: func(n *tree.Node) string {
			if reason := s.filter.Omit(n); reason != "" {
				return reason
			}
			if refused := place.Check(n.Path); refused != nil {
				return refused.Reason
			}
			return ""
		},
		Visit: func(n *tree.Node) error {
			switch {
			case n.Kind == tree.Omitted:
				omit(n.Path, n.Reason)
			case n.Kind == tree.Absent || look.wanted != nil && !look.wanted(n):
			case len(p.send)+len(p.needs) == tree.MaxEntries:
				return errTooMany
			case p.withholds(n, s, place):
				omit(n.Path, looksSecret)
			default:
				p.send = append(p.send, &planned{path: n.Path, target: n.Target, size: n.Size, time: n.Time, stamp: n.Stamp, mode: n.Mode, kind: n.Kind})
			}
			return nil
		},
	}
	err := walker.Walk(ctx, root, look.paths...)
	return p, err
}

// withholds applies the rule for secret files, and notes one that an approval would release.
func (p *plan) withholds(n *tree.Node, s *source, place *hostpath.Place) bool {
	if s.tracked[n.Path] || !isSecret(n) {
		return false
	}
	if s.filter.Includes(n.Path) {
		path := place.Path(n.Path)
		if place.Rules.Named(path) {
			return false
		}
		p.needs = append(p.needs, hostpath.RefusedError{Path: path, Reason: looksSecret})
	}
	return true
}
