package transfer

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

// UploadRequest names a file or folder of the host, and where it goes.
type UploadRequest struct {
	From             hostpath.Grant
	To               string
	Exclude, Include []string
}

// Upload copies to the guest, replacing what is there.
func (w *Workspace) Upload(ctx context.Context, req UploadRequest) (res Result, err error) {
	place, root, err := openHost(req.From.Guard.Rules(), req.From.Path, hostpath.Read)
	if err != nil {
		return res, err
	}
	defer root.Close()
	if err := w.lock(ctx); err != nil {
		return res, err
	}
	defer w.unlock()
	w.hints = hints{}
	p := &push{Workspace: w, root: root, batch: w.base.Begin()}
	if place.Name == "." {
		err = p.uploadFolder(ctx, place, req, &res)
	} else {
		err = p.uploadFile(ctx, place, req, &res)
	}
	if err = cmp.Or(err, p.batch.Commit()); err != nil {
		return res, fmt.Errorf("upload %s: %w", req.From.Path, err)
	}
	return res, nil
}

func (p *push) uploadFile(ctx context.Context, place *hostpath.Place, req UploadRequest, res *Result) error {
	n := (&tree.Cursor{Root: p.root}).Node(place.Name)
	if n.Kind != tree.File {
		return fmt.Errorf("it is not a regular file or a folder but %s", cmp.Or(n.Reason, "gone"))
	}
	if isSecret(n) && !place.Rules.Named(req.From.Path) && !newSource(ctx, filepath.Dir(req.From.Path), nil, nil).tracked[n.Name] {
		res.Needs = []hostpath.RefusedError{{Path: req.From.Path, Reason: looksSecret}}
		return nil
	}
	res.Path = GuestPath(req.To)
	there, err := wire.StatPath.Call(ctx, p.Guest, res.Path)
	if err != nil {
		return err
	}
	if there.Kind == tree.Folder || strings.HasSuffix(req.To, "/") || res.Path == "/" {
		res.Path = path.Join(res.Path, n.Name)
	}
	p.origin, p.entries = p.base.Origin(base.Origin{Host: req.From.Path, Guest: res.Path, Single: true}), []tree.Entry{n.Entry}
	if err := p.runFirst(ctx); err != nil {
		return err
	}
	sent := p.entries[0]
	if sent.Reason != "" {
		return fmt.Errorf("to %s: %s", res.Path, quoted(sent.Reason))
	}
	res.Files, res.Bytes, res.SHA256 = 1, sent.Size, fmt.Sprintf("%x", sent.Digest)
	return nil
}

func (p *push) uploadFolder(ctx context.Context, place *hostpath.Place, req UploadRequest, res *Result) error {
	source := newSource(ctx, req.From.Path, req.Exclude, req.Include)
	plan, err := source.plan(ctx, place, p.root, survey{})
	if res.Needs = plan.needs; err != nil || len(res.Needs) > 0 {
		return err
	}
	res.Path = GuestPath(req.To)
	p.origin, p.entries = p.base.Origin(base.Origin{Host: req.From.Path, Guest: res.Path, Rules: source.rules}), plan.takeEntries(nil)
	if err := p.runFirst(ctx); err != nil {
		return err
	}
	res.count(p.entries)
	res.Skipped.addAll(plan.skipped)
	return p.sendRepository(ctx, source, place.Rules, plan.omitted, res)
}

// runFirst is run for all that a caller has named. A folder must exist in the guest even if it is empty.
func (p *push) runFirst(ctx context.Context) error {
	if size := p.size(); size > p.Disk {
		return fmt.Errorf("it is %d MiB, and the sandbox's disk is %d MiB; `exclude` some of it, or raise the setting disk", size>>20, p.Disk>>20)
	}
	if len(p.entries) == 0 {
		if _, err := Send(ctx, p.Guest, p.origin.Guest, func(*tree.Writer) error { return nil }); err != nil {
			return err
		}
	}
	err := p.run(ctx)
	if err == nil && !p.origin.Single {
		p.recordRoot()
	}
	return err
}

// count adds up what a push has sent.
func (r *Result) count(sent []tree.Entry) {
	for i := range sent {
		switch e := &sent[i]; {
		case e.Reason != "" && e.If == tree.IfUnchanged && e.Kind != tree.Omitted:
			r.Conflicts.add(e.Path, e.Reason)
		case e.Reason != "":
			r.Skipped.add(e.Path, e.Reason)
		case e.Kind == tree.File || e.Kind == tree.Link:
			r.Files, r.Bytes = r.Files+1, r.Bytes+e.Size
		}
	}
}
