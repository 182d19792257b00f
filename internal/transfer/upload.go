package transfer

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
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
	p.origin, p.entries = p.base.Origin(base.Origin{Host: req.From.Path, Guest: res.Path, Rules: source.rules}), plan.send
	if err := p.runFirst(ctx); err != nil {
		return err
	}
	res.count(p.entries)
	return p.sendRepository(ctx, source, place.Rules, plan, res)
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

// sendRepository lists what the plan left out, and gives the guest the folder's history unless it has some.
func (w *Workspace) sendRepository(ctx context.Context, s *source, rules *hostpath.Rules, plan plan, res *Result) error {
	isTop := s.repository != nil && s.prefix == ""
	omitted := map[string]bool{}
	for _, e := range plan.omitted {
		if omitted[e.Path] = true; !isTop || e.Path != ".git" {
			res.Skipped.add(e.Path, e.Reason)
		}
	}
	if !isTop {
		return nil
	}
	if refused := rules.Check(s.repository.CommonDir, hostpath.Read); refused != nil && refused.Final {
		res.Skipped.add(".git", refused.Reason)
		return nil
	}
	gitDir := path.Join(res.Path, ".git")
	folder, err := wire.StatPath.Call(ctx, w.Guest, gitDir)
	if err != nil || folder.Kind == tree.File {
		return err
	}
	if head, err := wire.StatPath.Call(ctx, w.Guest, gitDir+"/HEAD"); err != nil || head.Kind != tree.Absent {
		return err
	}
	progress.Step(ctx, "Sending the repository's history")
	return w.inScratch(func(dir string) error {
		if err := s.repository.Export(ctx, dir, s.trackedAmong(omitted)); err != nil {
			res.Skipped.add(".git", err.Error())
			return ctx.Err()
		}
		notes.Addf(ctx, "The repository's history came too, without hooks or credentials. `apply` with commits=true brings new commits back.")
		return w.sendGitDir(ctx, filepath.Join(dir, ".git"), gitDir)
	})
}

// trackedAmong returns the tracked files that are omitted, or are in a folder that is.
func (s *source) trackedAmong(omitted map[string]bool) (files []string) {
	folders := map[string]bool{}
	for name := range s.tracked {
		folder, _ := tree.Split(name)
		folders[folder] = true
	}
	for name := range s.tracked {
		if !folders[name] && atOrBelow(omitted, name) {
			files = append(files, name)
		}
	}
	return files
}

// atOrBelow reports whether a path, or a folder above it, is in the set.
func atOrBelow(set map[string]bool, name string) bool {
	for ; !set[name]; name, _ = tree.Split(name) {
		if name == "" {
			return false
		}
	}
	return true
}

// sendGitDir sends HEAD last, so that a copy that was cut short does not pass for a repository.
func (w *Workspace) sendGitDir(ctx context.Context, from, to string) error {
	dir, err := os.Open(from)
	if err != nil {
		return err
	}
	defer dir.Close()
	root := tree.Dir(dir.Fd())
	answers, err := Send(ctx, w.Guest, to, func(out *tree.Writer) error {
		err := tree.Walker{Visit: func(n *tree.Node) error {
			if n.Path == "HEAD" {
				return nil
			}
			return out.Send(n)
		}}.Walk(ctx, root)
		if err != nil {
			return err
		}
		return tree.Walker{Visit: out.Send}.Walk(ctx, root, "HEAD")
	})
	for _, answer := range answers {
		if answer.Reason != "" {
			return fmt.Errorf("write %s: %s", to, quoted(answer.Reason))
		}
	}
	return err
}
