package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/transfer/hostgit"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/undo"
	"sandbox-mcp/internal/wire"
)

var errNotAFile = errors.New("it is not a regular file")

// HoldsSecret reports whether a resolved path is a file that an upload would leave out as a secret.
func HoldsSecret(ctx context.Context, path string) bool {
	dir, err := hostpath.OpenFolder(filepath.Dir(path))
	if err != nil {
		return false
	}
	defer dir.Close()
	name := filepath.Base(path)
	if !isSecret(&tree.Node{Entry: dir.Stat(name), Dir: dir, Name: name}) {
		return false
	}
	repository, _ := hostgit.Find(ctx, filepath.Dir(path)) // one that git refuses tracks nothing
	if repository == nil {
		return true
	}
	tracked, _ := repository.Tracked(ctx)
	fromTop, _ := filepath.Rel(repository.Top, path)
	return !slices.Contains(tracked, fromTop)
}

// ReadHostFile reads part of one file of the host, unless the result needs an approval first.
func ReadHostFile(ctx context.Context, from hostpath.Grant, req wire.ReadRequest) (part wire.ReadResult, res Result, _ error) {
	rules := from.Guard.Rules()
	place, root, err := openHost(rules, from.Path, hostpath.Read)
	if err != nil {
		return part, res, err
	}
	defer root.Close()
	if !rules.Named(from.Path) && HoldsSecret(ctx, from.Path) {
		return part, Result{Needs: []hostpath.RefusedError{{Path: from.Path, Reason: looksSecret}}}, nil
	}
	if root.Stat(place.Name).Kind != tree.File {
		return part, res, fmt.Errorf("read %q: %w", from.Path, errNotAFile)
	}
	f, e, err := root.Open(place.Name)
	if err == nil {
		defer f.Close()
		part, err = req.Answer(ctx, f, e.Size)
	}
	if err != nil {
		return part, res, fmt.Errorf("read %q: %w", from.Path, err)
	}
	return part, Result{Path: from.Path, Files: 1, Bytes: int64(len(part.Content))}, nil
}

// WriteHostFile makes or replaces one file of the host, as an operation that can be undone. A file keeps its mode.
func WriteHostFile(ctx context.Context, to hostpath.Grant, content []byte, operation *undo.Operation) (res Result, _ error) {
	rules := rulesForWriting(ctx, to.Guard, to.Path)
	if refused := rules.Check(to.Path, hostpath.Write); refused != nil && !refused.Final {
		return Result{Needs: []hostpath.RefusedError{*refused}}, nil
	}
	place, root, err := openHost(rules, to.Path, hostpath.Write)
	if err != nil {
		return res, err
	}
	defer root.Close()
	e := tree.Entry{Path: place.Name, State: tree.State{Kind: tree.File, Mode: 0o644, Size: int64(len(content))}, Time: time.Now().UnixNano()}
	if old := root.Stat(place.Name); old.Kind == tree.File {
		e.Mode = old.Mode
	} else if old.Kind != tree.Absent {
		return res, fmt.Errorf("write %q: %w", to.Path, errNotAFile)
	}
	receiver := tree.Receiver{Root: root, Hash: true, Spelling: true, Changing: func(old *tree.Node, e *tree.Entry) error {
		return operation.Keep(ctx, place.Path("."), old, e.State, "")
	}}
	defer receiver.Close()
	if err := cmp.Or(receiver.Put(&e, bytes.NewReader(content)), operation.Close()); err != nil {
		return res, fmt.Errorf("write %q: %w", to.Path, err)
	}
	return Result{Path: to.Path, Files: 1, Bytes: e.Size, Undoable: true}, nil
}
