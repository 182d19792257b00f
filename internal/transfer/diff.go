package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"maps"
	"slices"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

// DiffRequest asks what has changed in the guest.
type DiffRequest struct {
	Guard     hostpath.Guard
	Paths     []string
	Stat      bool
	MaxOutput int
	// Reviewer, if set, is a person who looks on. What is shown to one reviewer binds no other's apply.
	Reviewer string
}

const (
	maxDiffedFile = 8 << 20
	maxDiffed     = 24 << 20 // of new content in one diff; further files are only named
	// wholeDiffFile is where the guest gets a diff that is too long for a result.
	wholeDiffFile = "/tmp/sandbox-output/changes.diff"
)

// Diff shows the changes as git would, and remembers what it showed.
func (w *Workspace) Diff(ctx context.Context, req DiffRequest) (out clip.Output, _ error) {
	if err := w.lock(ctx); err != nil {
		return out, err
	}
	defer w.unlock()
	only := selectionOf(req.Paths)
	changes, err := w.changes(ctx, only)
	if err != nil {
		return out, err
	}
	contents, err := w.fetchContents(ctx, changes)
	if err != nil {
		return out, err
	}
	p := patch{stat: req.Stat}
	old := oldContent{Workspace: w, guard: req.Guard}
	for _, c := range changes {
		if !c.implied && c.now.State != c.old.State {
			p.add(shortPath(c.path), old.of(c), version{c.now.State, contents[c]})
		}
	}
	for _, group := range byOrigin(changes) {
		if o := group[0].origin; w.elsewhere(group[0]) != "" {
			notes.Addf(ctx, "`apply` carries the changes in %s to %s on the host.", quoted(o.Guest), quoted(o.Host))
		}
	}
	if err := w.remember(req.Reviewer, only, changes); err != nil {
		return out, err
	}
	return w.clip(ctx, p.finish(), req), nil
}

// fetchContents gets the new text files, and corrects each change to what came, so that what is remembered is what is shown.
func (w *Workspace) fetchContents(ctx context.Context, changes []*change) (map[*change][]byte, error) {
	room := int64(maxDiffed)
	wanted := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool {
		if c.now.Kind != tree.File || c.now.Digest == c.old.Digest || c.now.Size > min(room, maxDiffedFile) {
			return true
		}
		room -= c.now.Size
		return false
	})
	contents, room := map[*change][]byte{}, 2*maxDiffed // files may have grown
	err := w.fetchChanges(ctx, wanted, wire.WithContent, w.Disk, func(c *change, e *tree.Entry, r *tree.Reader) error {
		if e.Kind != tree.File || e.Size > room {
			return nil
		}
		room -= e.Size
		if content, err := io.ReadAll(r); err == nil { // a broken stream fails by itself
			e.Digest = sha256.Sum256(content)
			c.now, contents[c] = *e, content
		}
		return nil
	})
	return contents, err
}

// oldContent finds the base's side of a change.
type oldContent struct {
	*Workspace
	guard hostpath.Guard
	rules *hostpath.Rules
	read  int64
}

func (o *oldContent) of(c *change) version {
	v := version{State: c.old.State}
	if v.Kind != tree.File || v.Digest == c.now.Digest || v.Size > maxDiffedFile || o.read > maxDiffed {
		return v
	}
	o.read += v.Size
	if content, ok := o.base.Content(&c.old); ok {
		v.content = append([]byte{}, content...)
		return v
	}
	if o.rules == nil {
		o.rules = o.guard.Rules()
	}
	if place, dir, err := openHost(o.rules, c.origin.HostPath(c.path), hostpath.Read); err == nil {
		defer dir.Close()
		if content, _ := dir.ReadFile(place.Name, v.Size); sha256.Sum256(content) == v.Digest {
			v.content = content
		}
	}
	return v
}

func (w *Workspace) remember(reviewer string, only selection, changes []*change) error {
	before, unread := w.base.Shown(reviewer)
	shown := base.Shown{}
	for guestPath, state := range before {
		if !only.has(guestPath) {
			shown[guestPath] = state
		}
	}
	for _, c := range changes {
		shown[c.path] = c.now.State
	}
	if unread == nil && maps.Equal(before, shown) {
		return nil
	}
	return w.base.SetShown(reviewer, shown)
}

func (w *Workspace) clip(ctx context.Context, text []byte, req DiffRequest) clip.Output {
	if len(text) <= req.MaxOutput {
		return clip.Output{Head: text}
	}
	half := req.MaxOutput / 2
	out := clip.Output{Head: text[:half], Tail: text[len(text)-half:], Omitted: int64(len(text) - 2*half)}
	if req.Reviewer == "" {
		dir, name := tree.Split(wholeDiffFile)
		answers, err := Send(ctx, w.Guest, dir, func(out *tree.Writer) error {
			return out.SendFile(&tree.Entry{Path: name, State: tree.State{Kind: tree.File, Mode: 0o644, Size: int64(len(text))}}, bytes.NewReader(text))
		})
		if err == nil && len(answers) == 1 && answers[0].Reason == "" {
			out.File = wholeDiffFile
		}
	}
	return out
}
