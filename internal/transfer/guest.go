// Package transfer moves a project between the host and a sandbox: upload,
// download, sync, diff and apply. Start from Workspace, which a keeper holds;
// Send and Fetch are the plain streams beneath it. What the guest says is
// checked here, and each host path goes through package hostpath.
package transfer

import (
	"cmp"
	"context"
	"errors"

	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

// Answer is what the guest made of one entry.
type Answer struct {
	Stamp  tree.Stamp
	Reason string // why it was not written
}

// Send has the guest write what fill sends below a folder, and returns its answer to each entry, in order.
func Send(ctx context.Context, guest wire.Caller, dir string, fill func(*tree.Writer) error) ([]Answer, error) {
	return sendAtMost(ctx, guest, dir, tree.MaxEntries, fill)
}

// sendAtMost is Send for a number of entries that is known.
func sendAtMost(ctx context.Context, guest wire.Caller, dir string, count int, fill func(*tree.Writer) error) (answers []Answer, _ error) {
	s, err := wire.PutTree.Open(ctx, guest, dir)
	if err != nil {
		return nil, err
	}
	err = converse(ctx, s, fill, 0, func(e *tree.Entry, _ *tree.Reader) error {
		if len(answers) == count {
			return errOutOfStep
		}
		answers = append(answers, Answer{e.Stamp, e.Reason})
		return nil
	})
	return answers, err
}

// Visit is given an entry from the guest, and can read a file's content from r.
type Visit func(e *tree.Entry, r *tree.Reader) error

// Fetch visits the entries that req asks for, with at most limit bytes of content in all.
func Fetch(ctx context.Context, guest wire.Caller, req wire.TreeRequest, limit int64, visit Visit) error {
	s, err := wire.GetTree.Open(ctx, guest, req)
	if err != nil {
		return err
	}
	return converse(ctx, s, nil, limit, visit)
}

var errOutOfStep = errors.New("the sandbox answered with other files than it was asked for, and was cut off")

// fetchNamed visits exactly the given paths below dir, in their order.
func fetchNamed(ctx context.Context, guest wire.Caller, dir string, paths []string, detail wire.Detail, limit int64, visit func(i int, e *tree.Entry, r *tree.Reader) error) error {
	if len(paths) == 0 {
		return nil
	}
	s, err := wire.GetTree.Open(ctx, guest, wire.TreeRequest{Path: dir, Detail: detail, Named: true})
	if err != nil {
		return err
	}
	name := func(w *tree.Writer) error {
		for _, path := range paths {
			if err := w.Describe(&tree.Entry{Path: path}); err != nil {
				return err
			}
		}
		return nil
	}
	seen := 0
	err = converse(ctx, s, name, limit, func(e *tree.Entry, r *tree.Reader) error {
		if seen++; seen > len(paths) || e.Path != paths[seen-1] {
			return errOutOfStep
		}
		return visit(seen-1, e, r)
	})
	if err == nil && seen < len(paths) {
		return errOutOfStep
	}
	return err
}

// converse writes to a stream while it reads from it, and closes it. The side that fails first gives the error.
func converse(ctx context.Context, s *wire.Stream, fill func(*tree.Writer) error, limit int64, visit Visit) error {
	defer s.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(ctx, func() { s.Close() })()
	filled := make(chan error, 1)
	if fill == nil {
		filled <- nil
	} else {
		go func() {
			to := &watchedWriter{stream: s}
			w := tree.NewWriter(to)
			err := fill(w)
			if err == nil {
				err = cmp.Or(w.Flush(), s.CloseWrite())
			} else if !to.failed { // otherwise the guest has said why
				fail(err)
			}
			filled <- err
		}()
	}
	r := tree.NewReader(s, limit)
	err := r.Each(func(e *tree.Entry) error { return visit(e, r) })
	if err == nil {
		_, err = s.Wait()
	}
	if err != nil {
		fail(err)
	}
	if unfilled := <-filled; err == nil {
		return unfilled
	}
	return context.Cause(ctx)
}

type watchedWriter struct {
	stream *wire.Stream
	failed bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.stream.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}
