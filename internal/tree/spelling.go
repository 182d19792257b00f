package tree

import "strings"

// listings remembers the names in each folder on the way to a path, by depth,
// so that paths in sorted order have each folder listed once.
type listings []listing

type listing struct {
	folder string
	names  map[string]bool
}

// of returns the names known to be in a folder, which at first are none.
func (l *listings) of(folder string) map[string]bool {
	depth := strings.Count(Join(folder, ""), "/")
	for len(*l) <= depth {
		*l = append(*l, listing{})
	}
	at := &(*l)[depth]
	if at.names == nil || at.folder != folder {
		*at = listing{folder, map[string]bool{}}
	}
	return at.names
}

// add notes a path that has just been made.
func (l *listings) add(path string) {
	folder, name := Split(path)
	l.of(folder)[name] = true
}

// check is for a path that exists: parent must list it under that very name.
// On a Mac's disk a file also answers to other cases and accents.
func (l *listings) check(parent Dir, path string) error {
	folder, name := Split(path)
	known := l.of(folder)
	if known[name] {
		return nil
	}
	names, err := parent.Names()
	if err != nil {
		return err
	}
	clear(known)
	for _, listed := range names {
		known[listed] = true
	}
	if !known[name] {
		return ErrCollision
	}
	return nil
}
