package transfer

import (
	"context"
	"os"
	"path/filepath"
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
		if !tree.Below(path, s.prefix) {
			continue
		}
		for path = strings.TrimPrefix(path[len(s.prefix):], "/"); path != "" && !s.tracked[path]; path, _ = tree.Split(path) {
			s.tracked[path] = true
		}
	}
}

// plan is what a walk of a source found.
type plan struct {
	send    []tree.Entry
	omitted []tree.Entry
	needs   []hostpath.RefusedError // secret files that are included, but not approved
}

// survey says what to look at, and what of it to send.
type survey struct {
	paths  []string               // all, if none
	enter  func(tree.Dir, string) // optional
	wanted func(*tree.Node) bool  // optional; is shown all that exists and passes the filter
}

func (s *source) plan(ctx context.Context, place *hostpath.Place, root tree.Dir, look survey) (p plan, _ error) {
	s.readTracked(ctx)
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
				p.omitted = append(p.omitted, n.Entry)
			case n.Kind == tree.Absent || look.wanted != nil && !look.wanted(n):
			case len(p.send) == tree.MaxEntries:
				return errTooMany
			default:
				p.add(n, s, place)
			}
			return nil
		},
	}
	err := walker.Walk(ctx, root, look.paths...)
	return p, err
}

// add applies the rule for secret files.
func (p *plan) add(n *tree.Node, s *source, place *hostpath.Place) {
	if s.tracked[n.Path] || !isSecret(n) {
		p.send = append(p.send, n.Entry)
		return
	}
	if s.filter.Includes(n.Path) {
		path := place.Path(n.Path)
		if place.Rules.Named(path) {
			p.send = append(p.send, n.Entry)
			return
		}
		p.needs = append(p.needs, hostpath.RefusedError{Path: path, Reason: looksSecret})
	}
	p.omitted = append(p.omitted, tree.Entry{Path: n.Path, Reason: looksSecret})
}
