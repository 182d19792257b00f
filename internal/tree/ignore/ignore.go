// Package ignore decides what a walk of a project leaves out: what .gitignore
// files and a caller's patterns name, and the usual clutter. The host uses it
// for what it sends, and the agent for what it reports as new. Start from Filter.
package ignore

import (
	"slices"
	"strings"

	"sandbox-mcp/internal/tree"
)

// The reasons for leaving something out.
const (
	ByGit     = ".gitignore"
	ByExclude = "exclude"
	AsClutter = "left out by default"
	AsGitsOwn = "git's own"
)

// MaxFileSize is the most that is read of an ignore file.
const MaxFileSize = 1 << 20

var clutter = []string{"node_modules", "__pycache__", ".venv", "venv", ".DS_Store"}

// Rules is what a filter knows besides the tree. Patterns are written as in .gitignore.
type Rules struct {
	Exclude []string `json:",omitempty"`
	Include []string `json:",omitempty"` // brings back what the rest leaves out
	Outer   []Outer  `json:",omitempty"` // weakest first
}

// Outer is an ignore file from above the tree.
type Outer struct {
	Root string // the tree's path from the file's folder
	Text string
}

// Filter has the two hooks of a tree.Walker, and serves one walk at a time.
type Filter struct {
	// Tracked, if set, reports whether git tracks a path or anything below it. A .gitignore has no say over those.
	Tracked func(path string) bool

	exclude, include patterns
	outer            []outer
	folders          []folder // the way to the current node
	next             verdict  // on the folder that is about to be entered
}

type outer struct {
	root     string
	patterns patterns
}

type folder struct {
	path     string
	patterns patterns
	verdict
}

// verdict is what a folder passes on to all that it holds.
type verdict struct {
	reason   string // it is left out, and entered only for the sake of something in it
	included bool
}

// Filter returns a new filter.
func (r Rules) Filter() *Filter {
	f := &Filter{exclude: parseArguments(r.Exclude), include: parseArguments(r.Include)}
	for _, o := range r.Outer {
		f.outer = append(f.outer, outer{o.Root, parse(o.Text)})
	}
	return f
}

// Enter reads a folder's .gitignore.
func (f *Filter) Enter(dir tree.Dir, path string) error {
	if path == "" {
		f.folders, f.next = nil, verdict{}
	}
	text, _ := dir.ReadFile(".gitignore", MaxFileSize) // most folders have none
	f.folders = append(f.folders, folder{path, parse(string(text)), f.next})
	return nil
}

// Includes reports whether a pattern of Rules.Include names this very file.
func (f *Filter) Includes(path string) bool {
	_, name := tree.Split(path)
	named, _ := f.include.match(path, name, false)
	return named
}

// Omit returns the reason to leave a node out, or "".
func (f *Filter) Omit(n *tree.Node) string {
	for !tree.Below(n.Path, f.folders[len(f.folders)-1].path) {
		f.folders = f.folders[:len(f.folders)-1]
	}
	if strings.EqualFold(n.Name, ".git") {
		return AsGitsOwn
	}
	isFolder := n.Kind == tree.Folder
	f.next = f.judge(n.Path, n.Name, isFolder)
	if f.next.reason == ByGit && f.Tracked != nil && f.Tracked(n.Path) || f.next.reason != "" && isFolder && f.include.reachesInto(n.Path) {
		return ""
	}
	return f.next.reason
}

func (f *Filter) judge(path, name string, isFolder bool) verdict {
	if named, _ := f.include.match(path, name, isFolder); named {
		return verdict{included: true}
	}
	if named, _ := f.exclude.match(path, name, isFolder); named {
		return verdict{reason: ByExclude}
	}
	switch inherited := f.folders[len(f.folders)-1].verdict; {
	case !inherited.included && slices.Contains(clutter, name):
		return verdict{reason: AsClutter}
	case inherited == verdict{} && f.ignoredByGit(path, name, isFolder):
		return verdict{reason: ByGit}
	default:
		return inherited
	}
}

func (f *Filter) ignoredByGit(path, name string, isFolder bool) bool {
	for i := len(f.folders) - 1; i >= 0; i-- {
		if above := &f.folders[i]; len(above.patterns) > 0 {
			if named, decided := above.patterns.match(strings.TrimPrefix(path[len(above.path):], "/"), name, isFolder); decided {
				return named
			}
		}
	}
	for _, o := range slices.Backward(f.outer) {
		if named, decided := o.patterns.match(tree.Join(o.root, path), name, isFolder); decided {
			return named
		}
	}
	return false
}
