package graph

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

// The most that all the outputs of a graph may hold.
const (
	maxBytes   = 4 << 30 // names included
	maxEntries = 500_000
)

// tally is what a graph's outputs hold so far.
type tally struct{ bytes, entries atomic.Int64 }

func (t *tally) add(e *tree.Entry) error {
	const nameWeight = 16 // names are held in memory, so far fewer bytes of them are taken
	if e.Size > maxBytes || t.bytes.Add(e.Size+nameWeight*int64(len(e.Path)+len(e.Target))) > maxBytes || t.entries.Add(1) > maxEntries {
		return fmt.Errorf("the graph's outputs are over the limit of %d GiB or %d files", maxBytes>>30, maxEntries)
	}
	return nil
}

// bundle is one step's outputs. The host keeps them as streams in one file, so no name from a guest reaches its disk.
type bundle struct {
	spool *os.File
	parts []part
	files map[string]tree.State // all but folders, by absolute path
}

// part is one declared output.
type part struct {
	path, dir string // the names in the stream start at dir
	stream    *io.SectionReader
}

// add reads one output from a clone.
func (b *bundle) add(ctx context.Context, from wire.Caller, output string, total *tally) error {
	info, err := wire.StatPath.Call(ctx, from, output)
	switch {
	case err != nil:
		return err
	case info.Kind == tree.Absent && strings.ContainsAny(output, "*?["):
		return errors.New("it does not exist, and wildcards are not expanded; name a folder")
	case info.Kind == tree.Absent:
		return errors.New("the step did not make it")
	}
	p, single := part{path: output, dir: output}, info.Kind != tree.Folder
	if single {
		p.dir = path.Dir(output)
	}
	start, _ := b.spool.Seek(0, io.SeekCurrent) // a regular file can
	w := tree.NewWriter(b.spool)
	w.Hash = true
	err = transfer.Fetch(ctx, from, wire.TreeRequest{Path: output, Single: single}, maxBytes, func(e *tree.Entry, r *tree.Reader) error {
		if single {
			e.Path = path.Base(output)
		}
		if err := total.add(e); err != nil {
			return err
		}
		e.If, e.Digest = tree.Always, tree.Digest{}
		err := copyEntry(w, e, r)
		if e.Kind == tree.Absent || e.Kind == tree.Omitted {
			return fmt.Errorf("%.200q cannot be passed on: %.200q", e.Path, e.Reason)
		}
		if e.Kind != tree.Folder {
			b.files[path.Join(p.dir, e.Path)] = e.State
		}
		return err
	})
	if err = errors.Join(err, w.Flush()); err != nil {
		return err
	}
	end, _ := b.spool.Seek(0, io.SeekCurrent)
	p.stream = io.NewSectionReader(b.spool, start, end-start)
	b.parts = append(b.parts, p)
	return nil
}

func copyEntry(w *tree.Writer, e *tree.Entry, content io.Reader) error {
	if e.Kind != tree.File {
		return w.Describe(e)
	}
	if err := w.SendFile(e, content); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, content) // only its end says that it was whole
	return err
}

// send writes the outputs in a sandbox, each where place puts it.
func (b *bundle) send(ctx context.Context, to wire.Caller, place func(string) string) error {
	for _, p := range b.parts {
		var names []string
		answers, err := transfer.Send(ctx, to, place(p.dir), func(w *tree.Writer) error {
			r := tree.NewReader(io.NewSectionReader(p.stream, 0, p.stream.Size()), math.MaxInt64)
			return r.Each(func(e *tree.Entry) error {
				names = append(names, e.Path)
				return copyEntry(w, e, r)
			})
		})
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(answers, func(a transfer.Answer) bool { return a.Reason != "" }); i >= 0 && i < len(names) {
			return fmt.Errorf("write %.200q: %.200q", path.Join(place(p.dir), names[i]), answers[i].Reason)
		}
	}
	return nil
}

// clash finds a file that two of n's ancestors made differently, when no later one of them settles which is meant.
func (n *node) clash() error {
	latest := map[string][]*node{}
	for _, ancestor := range slices.Backward(n.ancestors) {
		if ancestor.made == nil {
			continue
		}
		for name, file := range ancestor.made.files {
			later := latest[name]
			if slices.ContainsFunc(later, func(other *node) bool { return other.after[ancestor] }) {
				continue
			}
			if len(later) > 0 && later[0].made.files[name] != file {
				return fmt.Errorf("%s and %s both made %.200q, differently; give the two files names of their own", ancestor.ID, later[0].ID, name)
			}
			latest[name] = append(later, ancestor)
		}
	}
	return nil
}
