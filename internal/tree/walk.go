package tree

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"
)

// Node is an entry where it lies. Dir is open only during the call that is given the node.
type Node struct {
	Entry
	Dir  Dir
	Name string // in Dir
}

// Identify describes the node afresh, with a file's digest.
func (n *Node) Identify() Entry {
	if n.Kind != File {
		return n.Entry
	}
	e := n.Dir.Identify(n.Name)
	e.Path = n.Path
	return e
}

// Walker visits a tree in name order, each folder before what it holds.
type Walker struct {
	// Enter, if set, is called for each folder before it is listed; the root's path is empty. An error omits the folder.
	Enter func(dir Dir, path string) error
	// Omit, if set, returns a reason to leave a node out, with all below it, or "" to keep it.
	Omit func(*Node) string
	// Visit is also given what is left out or cannot be read, as Omitted. An error ends the walk.
	Visit func(*Node) error
}

// selection is the names to visit in a folder. Nil is all of them.
type selection map[string]selection

func selectPaths(paths []string) selection {
	if len(paths) == 0 || slices.Contains(paths, "") {
		return nil
	}
	root := selection{}
	for _, path := range paths {
		for s := root; s != nil; {
			name, rest, more := strings.Cut(path, "/")
			if _, known := s[name]; !more {
				s[name] = nil
			} else if !known {
				s[name] = selection{}
			}
			s, path = s[name], rest
		}
	}
	return root
}

// Walk visits everything below root. Given paths, it visits only those, what
// is below them and the folders on the way; one that is missing is visited as Absent.
func (w Walker) Walk(ctx context.Context, root Dir, paths ...string) error {
	only := selectPaths(paths)
	names, err := w.list(root, "", only)
	if err != nil {
		return err
	}
	return w.walk(ctx, root, "", names, only)
}

func (w Walker) list(dir Dir, path string, only selection) ([]string, error) {
	if w.Enter != nil {
		if err := w.Enter(dir, path); err != nil {
			return nil, err
		}
	}
	if only != nil {
		return slices.Sorted(maps.Keys(only)), nil
	}
	return dir.Names()
}

func (w Walker) walk(ctx context.Context, dir Dir, path string, names []string, only selection) error {
	n := &Node{Dir: dir}
	var listed listings
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		n.Entry, n.Name = dir.Stat(name), name
		// On a Mac's disk a file still answers to the name that it had before a change of case.
		if runtime.GOOS == "darwin" && only != nil && n.Kind != Absent && errors.Is(listed.check(dir, name), ErrCollision) {
			n.Entry = Entry{}
		}
		n.Path = Join(path, name)
		if n.Kind == Absent && only == nil || strings.HasPrefix(name, stagePrefix) {
			continue
		}
		if reason := w.reasonToOmit(n); reason != "" {
			n.State, n.Reason = State{Kind: Omitted}, reason
		}
		var err error
		if n.Kind == Folder {
			err = w.descend(ctx, n, only[name])
		} else {
			err = w.Visit(n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w Walker) reasonToOmit(n *Node) string {
	const longestName = 256
	switch {
	case n.Kind == Absent || n.Kind == Omitted:
		return ""
	case n.Kind == Folder && (len(n.Path) > MaxPath-longestName || strings.Count(n.Path, "/") >= MaxDepth):
		return "nested too deeply"
	case w.Omit != nil:
		return w.Omit(n)
	default:
		return ""
	}
}

func (w Walker) descend(ctx context.Context, n *Node, only selection) error {
	dir, err := n.Dir.Folder(n.Name)
	var names []string
	if err == nil {
		defer dir.Close()
		names, err = w.list(dir, n.Path, only)
	}
	if err != nil {
		n.Entry = failed(n.Path, err)
		return w.Visit(n)
	}
	path := n.Path
	if err := w.Visit(n); err != nil {
		return err
	}
	return w.walk(ctx, dir, path, names, only)
}
