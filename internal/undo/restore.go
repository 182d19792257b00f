package undo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/tree"
)

// Past is an operation that can be undone.
type Past struct {
	Label string
	Time  time.Time
	Count int // of paths

	dir, mark string
	changes   []change
}

// List returns the operations, newest first.
func (s Store) List() (list []Past) {
	for _, dir := range s.folders() {
		if past := read(dir); past.Count > 0 {
			list = append(list, past)
		}
	}
	return list
}

// read stops at a line that a kill cut short, whose change was never made.
func read(dir string) Past {
	past := Past{dir: dir}
	past.Time, _ = time.Parse(nameLayout, filepath.Base(dir))
	f, err := os.Open(filepath.Join(dir, logName))
	if err != nil {
		return past
	}
	defer f.Close()
	var h header
	lines := json.NewDecoder(f)
	for err = lines.Decode(&h); err == nil; {
		var c change
		if err = lines.Decode(&c); err == nil {
			past.changes = append(past.changes, c)
		}
	}
	past.Label, past.mark, past.Count = h.Label, h.Mark, len(past.changes)
	return past
}

// Outcome is what became of one path.
type Outcome struct {
	Path    string
	Removed bool   // the operation had made it
	Err     error  // why it was left alone
	Kept    string // and where its old content is, if it had any
}

// ErrNothing is returned by Undo when no operation is left.
var ErrNothing = errors.New("there is nothing to undo in this project")

var errChangedSince = errors.New("it has changed since")

// Undo takes back the newest operation, apart from paths that have changed since. If it is killed, it can be run again.
func (s Store) Undo(ctx context.Context) (past Past, outcomes []Outcome, _ error) {
	lock, err := s.Lock(ctx)
	if err != nil {
		return past, nil, err
	}
	defer lock.Close()
	list := s.List()
	if len(list) == 0 {
		return past, nil, ErrNothing
	}
	past = list[0]
	mark := io.Discard
	if f, err := os.OpenFile(past.mark, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil { // its sandbox may be gone
		defer f.Close()
		mark = f
	}
	receivers, whole := map[string]*tree.Receiver{}, true
	for _, c := range slices.Backward(past.changes) {
		o := Outcome{Path: filepath.Join(string(c.Root), string(c.Path)), Removed: c.Before.Kind == tree.Absent}
		if o.Err = past.restore(c, receivers); o.Err == nil {
			fmt.Fprintf(mark, "%s\x00%s\x00", c.Tag, o.Path)
		} else if c.Kept != "" {
			o.Kept, whole = filepath.Join(past.dir, c.Kept), false
		}
		outcomes = append(outcomes, o)
	}
	for _, r := range receivers {
		r.Close()
		r.Root.Close()
	}
	// Without its log the operation is off the list, and the files that were not put back stay until it is pruned.
	if err = os.Remove(filepath.Join(past.dir, logName)); err == nil && whole {
		err = os.RemoveAll(past.dir)
	}
	return past, outcomes, err
}

func (p Past) restore(c change, receivers map[string]*tree.Receiver) error {
	root := string(c.Root)
	if receivers[root] == nil {
		dir, err := hostpath.OpenFolder(root)
		if err != nil {
			return err
		}
		receivers[root] = &tree.Receiver{Root: dir}
	}
	e := tree.Entry{Path: string(c.Path), State: c.Before.tree(), Time: c.Time, If: tree.IfUnchanged, Base: c.After.tree()}
	var content io.Reader
	if e.Kind == tree.File {
		f, err := os.Open(filepath.Join(p.dir, c.Kept))
		if err != nil {
			return err
		}
		defer f.Close()
		content = f
	}
	err := receivers[root].Put(&e, content)
	if errors.Is(err, tree.ErrChanged) {
		return errChangedSince
	}
	return err
}
