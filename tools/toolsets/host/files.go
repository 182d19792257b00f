package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/undo"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/tools"
)

// usePath is Service.WithHostPath with an audit event, which starts with verb.
func usePath(ctx context.Context, s *tools.Service, verb, path string, access hostpath.Access, purpose string, use func(hostpath.Grant) (transfer.Result, error)) (transfer.Result, error) {
	res, err := s.WithHostPath(ctx, path, access, purpose, use)
	recordOutcome(ctx, s, audit.Event{Subject: verb + " " + cmp.Or(res.Path, path), Detail: plural.Of(res.Files, "file") + ", " + plural.Of(res.Bytes, "byte")}, err)
	return res, err
}

type readInput struct {
	Path   string `arg:"path"`
	Offset int    `arg:"offset" default:"" about:"Lines to skip"`
	Limit  int    `arg:"limit" default:"" about:"Lines to read; all by default"`
}

func readFile(ctx context.Context, s *tools.Service, in readInput) (tools.Unstructured, error) {
	var part wire.ReadResult
	res, err := usePath(ctx, s, "read", in.Path, hostpath.Read, "to see its content", func(from hostpath.Grant) (res transfer.Result, err error) {
		part, res, err = transfer.ReadHostFile(ctx, from, wire.ReadRequest{Offset: in.Offset, Limit: in.Limit, MaxOutput: s.Config.MaxOutput})
		return res, err
	})
	if err != nil {
		return tools.Unstructured{}, err
	}
	return s.ShowFile(ctx, res.Path, in.Offset, part)
}

type writeInput struct {
	Path     string `arg:"path"`
	Content  string `arg:"content"`
	Encoding string `arg:"encoding" default:"utf-8" enum:"utf-8,base64"`
}

type writeOutput struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
}

func (o writeOutput) Text() string {
	return fmt.Sprintf("Wrote %s to %s. The user can take that back with `sandbox-mcp undo`.", plural.Of(o.Size, "byte"), o.Path)
}

func writeFile(ctx context.Context, s *tools.Service, in writeInput) (writeOutput, error) {
	content, err := tools.DecodeContent(ctx, in.Content, in.Encoding)
	if err != nil {
		return writeOutput{}, err
	}
	// The purpose is part of what an answer is bound to, so the digest binds it to this content.
	purpose := fmt.Sprintf("to give it %s (SHA-256 %x), starting %.200q", plural.Of(len(content), "byte"), sha256.Sum256(content), content)
	res, err := usePath(ctx, s, "write", in.Path, hostpath.Write, purpose, func(to hostpath.Grant) (transfer.Result, error) {
		return transfer.WriteHostFile(ctx, to, content, &undo.Operation{Store: s.Undo(), Label: fmt.Sprintf("host_file_write of %q", to.Path)})
	})
	return writeOutput{res.Path, res.Bytes}, err
}

type listInput struct {
	Path   string `arg:"path" default:"."`
	Offset int    `arg:"offset" default:"" about:"Entries to skip"`
}

type entry struct {
	Name     string    `json:"name"`
	Type     string    `json:"type"` // file, directory, link or other
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	Target   string    `json:"target,omitempty"`
}

func (e entry) String() string {
	line := fmt.Sprintf("%-9s %10d  %s  %q", e.Type, e.Size, e.Modified.Format(time.DateTime), e.Name)
	if e.Target != "" {
		line += fmt.Sprintf(" -> %q", e.Target)
	}
	return line
}

type listOutput struct {
	Path    string  `json:"path"`
	Entries []entry `json:"entries"`
	Total   int     `json:"total"`
}

func (o listOutput) Text() string {
	lines := []string{fmt.Sprintf("%s has %s.", o.Path, plural.Of(o.Total, "entry"))}
	for _, e := range o.Entries {
		lines = append(lines, e.String())
	}
	return strings.Join(lines, "\n")
}

func listFolder(ctx context.Context, s *tools.Service, in listInput) (out listOutput, err error) {
	_, err = usePath(ctx, s, "list", in.Path, hostpath.Read, "to list what it holds", func(folder hostpath.Grant) (_ transfer.Result, err error) {
		out, err = list(folder, in.Offset, s.Config.MaxOutput)
		return transfer.Result{Path: folder.Path, Files: len(out.Entries)}, err
	})
	if next := in.Offset + len(out.Entries); next < out.Total {
		notes.Addf(ctx, "There is more: go on with offset=%d.", next)
	}
	return out, err
}

// list leaves out what is denied, and stops once it has about room bytes.
func list(folder hostpath.Grant, offset, room int) (listOutput, error) {
	out := listOutput{Path: folder.Path, Entries: []entry{}}
	place, err := folder.Open()
	if err != nil {
		return out, err
	}
	defer place.Close()
	if place.Name != "." {
		return out, fmt.Errorf("%q is not a folder; read it with `host_file_read`", folder.Path)
	}
	dir, err := tree.OpenRoot(place.Root)
	if err != nil {
		return out, err
	}
	defer dir.Close()
	names, err := dir.Names()
	types := map[tree.Kind]string{tree.File: "file", tree.Folder: "directory", tree.Link: "link"}
	for _, name := range names {
		if refused := place.Check(name); refused != nil && refused.Final {
			continue
		}
		if out.Total++; out.Total > offset && room > 0 {
			found := dir.Stat(name)
			e := entry{name, cmp.Or(types[found.Kind], "other"), found.Size, time.Unix(0, found.Time).UTC().Truncate(time.Second), found.Target}
			const asJSON = 50 // more than as a line
			out.Entries, room = append(out.Entries, e), room-len(e.String())-asJSON
		}
	}
	return out, err
}
