package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/sched"
	"sandbox-mcp/internal/transfer/hostgit"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/undo"
	"sandbox-mcp/internal/wire"
)

// DownloadRequest names a file or folder of the guest, and the very path that it gets on the host.
type DownloadRequest struct {
	From      string
	Folder    bool
	To        hostpath.Grant
	Overwrite bool
}

// rulesForWriting adds to a guard what the repository around dir would run, such as its core.hooksPath.
func rulesForWriting(ctx context.Context, guard hostpath.Guard, dir string) *hostpath.Rules {
	if repository, _ := hostgit.Find(ctx, dir); repository != nil { // one that git refuses runs nothing
		guard.Programs = append(repository.Programs(), guard.Programs...)
	}
	return guard.Rules()
}

// room is the most that the guest may send to a folder: what its disk can hold, and what leaves the host's usable.
func (w *Workspace) room(dir tree.Dir) int64 {
	var volume unix.Statfs_t
	if unix.Fstatfs(int(dir), &volume) != nil || volume.Blocks == 0 {
		return w.Disk
	}
	const reserve = 1 << 30
	free := int64(volume.Bavail) * int64(volume.Bsize) //nolint:unconvert // its type differs on macOS
	return min(w.Disk, free-min(reserve, free/4))
}

func explainLimit(err error) error {
	if errors.Is(err, tree.ErrTooMuch) {
		return fmt.Errorf("%w. A sandbox may send no more than its disk holds, nor fill the host's", err)
	}
	return err
}

// Download copies to the host.
func (w *Workspace) Download(ctx context.Context, req DownloadRequest) (res Result, err error) {
	rules := rulesForWriting(ctx, req.To.Guard, req.To.Path)
	if refused := rules.Check(req.To.Path, hostpath.Write); refused != nil && !refused.Final {
		return Result{Needs: []hostpath.RefusedError{*refused}}, nil
	}
	d := download{DownloadRequest: req, Result: Result{Path: req.To.Path}}
	d.undo = undo.Operation{Store: w.Undo, Label: fmt.Sprintf("download of %s from sandbox %q", quoted(req.From), w.Name)}
	err = d.run(ctx, w, rules)
	if err = cmp.Or(explainLimit(err), d.undo.Close(), d.outcome()); err != nil {
		return res, fmt.Errorf("download %s to %s: %w", req.From, req.To.Path, err)
	}
	d.Undoable = d.undo.Used()
	return d.Result, nil
}

type download struct {
	DownloadRequest
	Result
	place    *hostpath.Place
	receiver tree.Receiver
	undo     undo.Operation
	existing Items
	passed   string // the latest folder that is left out with all that it holds
}

func (d *download) run(ctx context.Context, w *Workspace, rules *hostpath.Rules) error {
	root, err := d.open(rules)
	if err != nil {
		return err
	}
	defer root.Close()
	d.receiver = tree.Receiver{Root: root, Hash: !d.Folder || d.Overwrite, Spelling: true}
	d.receiver.Changing = func(old *tree.Node, e *tree.Entry) error {
		if old.Kind == tree.Absent {
			return nil
		}
		return d.undo.Keep(ctx, d.place.Path("."), old, e.State, "")
	}
	defer d.receiver.Close()
	defer sched.Widen()()
	const receiving = "Receiving files"
	meter := progress.NewMeter(ctx, receiving, 0)
	visit := func(e *tree.Entry, r *tree.Reader) error {
		if d.Folder {
			return d.takeFromFolder(e, meter.Reader(r))
		}
		return d.takeSingle(e, progress.Reader(ctx, r, receiving, e.Size))
	}
	return Fetch(ctx, w.Guest, wire.TreeRequest{Path: d.From, Single: !d.Folder}, w.room(root), visit)
}

var errWouldOverwrite = errors.New("it exists on the host; set `overwrite` to replace it, or give another local_path")

func (d *download) open(rules *hostpath.Rules) (root tree.Dir, err error) {
	if d.place, root, err = openHost(rules, d.To.Path, hostpath.Write); err != nil {
		return root, err
	}
	isFolder := d.place.Name == "."
	switch exists := root.Stat(d.place.Name).Kind != tree.Absent; {
	case isFolder && d.Folder, !isFolder && !d.Folder && (d.Overwrite || !exists):
		return root, nil
	case isFolder:
		err = errors.New("a folder is there; give another local_path")
	case !d.Folder:
		err = errWouldOverwrite
	case exists:
		err = errors.New("a file is where the folder should go; give another local_path")
	default:
		if err = unix.Mkdirat(int(root), d.place.Name, 0o777); err == nil || errors.Is(err, os.ErrExist) {
			root.Close()
			return d.open(rules)
		}
	}
	root.Close()
	return -1, err
}

func (d *download) put(e *tree.Entry, content io.Reader) error {
	e.If, e.Digest = tree.IfAbsent, tree.Digest{}
	if d.Overwrite {
		e.If = tree.Always
	}
	err := d.receiver.Put(e, content)
	if err == nil && e.Kind != tree.Folder {
		d.Files, d.Bytes = d.Files+1, d.Bytes+e.Size
	}
	return err
}

func (d *download) takeSingle(e *tree.Entry, content io.Reader) error {
	if e.Kind == tree.Omitted {
		return errors.New(quoted(e.Reason))
	}
	if d.Files > 0 || e.Kind != tree.File && e.Kind != tree.Link {
		return errOutOfStep
	}
	e.Path = d.place.Name
	err := d.put(e, content)
	if e.Kind == tree.File {
		d.SHA256 = fmt.Sprintf("%x", e.Digest)
	}
	return err
}

func (d *download) takeFromFolder(e *tree.Entry, content io.Reader) error {
	switch {
	case e.Kind == tree.Absent: // a download deletes nothing
		return errOutOfStep
	case d.passed != "" && tree.Below(e.Path, d.passed):
		return nil
	case e.Kind == tree.Omitted:
		d.Skipped.add(e.Path, e.Reason)
		return nil
	}
	if refused := d.place.Check(e.Path); refused != nil {
		d.skipRefused(e.Path, refused)
		d.passed = e.Path
		return nil
	}
	switch err := d.put(e, content); {
	case err == nil:
		return nil
	case tree.Fatal(err):
		return fmt.Errorf("write %s: %w", quoted(e.Path), err)
	case errors.Is(err, tree.ErrExists):
		d.existing.add(e.Path, "")
	default:
		d.Skipped.add(e.Path, err.Error())
	}
	d.passed = e.Path
	return nil
}

func (d *download) outcome() error {
	if !d.Folder && d.Files == 0 {
		return errOutOfStep
	}
	if d.existing.Count == 0 {
		return nil
	}
	return fmt.Errorf("it wrote %s, but left alone %d that the host already has (%s); set `overwrite`, or give another local_path",
		plural.Of(d.Files, "file"), d.existing.Count, d.existing.Names())
}
