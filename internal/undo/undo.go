// Package undo keeps what a tool replaces or deletes on the host, and puts it
// back. Start from Store. Each operation has a folder, named for its time, with
// a log of its changes and the files that it displaced.
package undo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/tree"
)

// Store is the folder that holds one project's operations.
type Store string

// An operation is dropped once it is both older than maxAge and not among the newest minKept.
const (
	minKept = 20
	maxAge  = 7 * 24 * time.Hour
)

const (
	logName    = "log"
	nameLayout = "20060102-150405.000000000"
)

// Lock keeps other operations out, and waits for an undo to finish.
func (s Store) Lock(ctx context.Context) (io.Closer, error) {
	return hostfs.Lock(ctx, string(s)+".lock")
}

// header is a log's first line.
type header struct {
	Label string
	Mark  string `json:",omitempty"`
}

// change is each further line. Names are bytes, since JSON would mend those that are not UTF-8.
type change struct {
	Root, Path    []byte
	Tag           []byte `json:",omitempty"`
	Before, After state
	Time          int64
	Kept          string `json:",omitempty"` // the old file's name in the operation's folder
}

type state struct {
	Kind           tree.Kind
	Mode           uint32 `json:",omitempty"`
	Size           int64  `json:",omitempty"`
	Digest, Target []byte `json:",omitempty"`
}

func stateOf(s tree.State) state { return state{s.Kind, s.Mode, s.Size, s.Digest[:], []byte(s.Target)} }

func (s state) tree() tree.State {
	t := tree.State{Kind: s.Kind, Mode: s.Mode, Size: s.Size, Target: string(s.Target)}
	copy(t.Digest[:], s.Digest)
	return t
}

// Operation is the changes that one undo takes back. It leaves no trace unless Keep is called. Close it at the end.
type Operation struct {
	Store Store
	Label string // for a person, as in `apply from sandbox "default"`
	// Mark, if set, is a file that an undo makes before it starts, and in which it lists
	// the tag and the host path of all that it puts back, each ending in a NUL.
	Mark string

	lock  io.Closer
	log   *os.File
	count int
}

// Keep records that old, which lies below the host folder root, is about to become after, whose digest is known.
// It suits tree.Receiver's Changing.
func (o *Operation) Keep(ctx context.Context, root string, old *tree.Node, after tree.State, tag string) error {
	err := o.begin(ctx)
	c := change{Root: []byte(root), Path: []byte(old.Path), Tag: []byte(tag), Before: stateOf(old.State), After: stateOf(after), Time: old.Time}
	if o.count++; err == nil && old.Kind == tree.File {
		c.Kept = strconv.Itoa(o.count)
		err = keepFile(old, filepath.Join(filepath.Dir(o.log.Name()), c.Kept))
	}
	if err == nil {
		err = json.NewEncoder(o.log).Encode(c)
	}
	if err != nil {
		return fmt.Errorf("keep a copy for undo: %w", err)
	}
	return nil
}

func (o *Operation) begin(ctx context.Context) error {
	if o.log != nil {
		return nil
	}
	if o.lock == nil {
		lock, err := o.Store.Lock(ctx)
		if err != nil {
			return err
		}
		o.lock = lock
	}
	o.Store.prune()
	dir := filepath.Join(string(o.Store), time.Now().UTC().Format(nameLayout))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(dir, logName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	o.log = log
	return json.NewEncoder(log).Encode(header{o.Label, o.Mark})
}

// keepFile links the file if this is its only name, and otherwise copies it, since it could still change.
func keepFile(old *tree.Node, to string) error {
	var stat unix.Stat_t
	if unix.Fstatat(int(old.Dir), old.Name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Nlink == 1 &&
		unix.Linkat(int(old.Dir), old.Name, unix.AT_FDCWD, to, 0) == nil {
		return nil
	}
	f, _, err := old.Dir.Open(old.Name)
	if err != nil {
		return err
	}
	defer f.Close()
	return hostfs.WriteFrom(to, f)
}

// Used reports whether there is anything to undo.
func (o *Operation) Used() bool { return o.log != nil }

// Close ends the operation.
func (o *Operation) Close() error {
	if o.lock != nil {
		defer o.lock.Close()
	}
	if o.log == nil {
		return nil
	}
	return cmp.Or(o.log.Sync(), o.log.Close())
}

// folders returns the operations' folders, newest first.
func (s Store) folders() (dirs []string) {
	entries, _ := os.ReadDir(string(s)) // there is none before the first operation
	for _, entry := range slices.Backward(entries) {
		dirs = append(dirs, filepath.Join(string(s), entry.Name()))
	}
	return dirs
}

func (s Store) prune() {
	dirs := s.folders()
	for _, dir := range dirs[min(len(dirs), minKept):] {
		if began, err := time.Parse(nameLayout, filepath.Base(dir)); err == nil && time.Since(began) > maxAge {
			_ = os.RemoveAll(dir) // the next operation tries again
		}
	}
}
