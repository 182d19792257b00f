package tools

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/picture"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
)

func fileTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "write_file", Effect: Destroys, Idempotent: true,
			Description: "Create or replace a file in the sandbox, making its folders. Relative paths start at /workspace."}, writeFileTool),
		Declare(Tool{Name: "read_file", Effect: Reads,
			Description: "Read a text file in the sandbox as it is, or look at a picture."}, readFileTool),
		Declare(Tool{Name: "edit_file", Effect: Destroys,
			Description: "Replace exact text in a file in the sandbox. Prefer it to rewriting the file."}, editFileTool),
		Declare(Tool{Name: "batch_write", Effect: Destroys, Idempotent: true,
			Description: "Write several text files in the sandbox in one call."}, batchWriteTool),
	}
}

type writeFileInput struct {
	Path     string `arg:"path"`
	Content  string `arg:"content"`
	Encoding string `arg:"encoding" default:"utf-8" enum:"utf-8,base64"`
	Target
}

type writeFileOutput struct {
	Path string `json:"path"`
	Size int    `json:"size"`
}

func (o writeFileOutput) Text() string {
	return fmt.Sprintf("Wrote %s to %s.", plural.Of(o.Size, "byte"), o.Path)
}

// DecodeContent returns the bytes that a tool was given to write.
func DecodeContent(ctx context.Context, content, encoding string) ([]byte, error) {
	if encoding != "base64" {
		return []byte(content), nil
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(content, "= \r\n"))
	if err != nil {
		return nil, fmt.Errorf("`content` is not base64 (%w); for plain text leave `encoding` out", err)
	}
	return data, SecretsOf(ctx).CheckWrite(data)
}

func writeFileTool(ctx context.Context, s *Service, in writeFileInput) (out writeFileOutput, err error) {
	file := wire.File{Path: in.Path}
	if file.Content, err = DecodeContent(ctx, in.Content, in.Encoding); err != nil {
		return out, err
	}
	_, err = wire.WriteFiles.Call(ctx, s.Sandbox(in.Sandbox, sandbox.Always), []wire.File{file})
	return writeFileOutput{Path: wire.Abs(in.Path), Size: len(file.Content)}, err
}

type batchWriteInput struct {
	Files map[string]string `arg:"files" about:"Content by path"`
	Target
}

type batchWriteOutput struct {
	Count int `json:"count"`
}

func (o batchWriteOutput) Text() string { return "Wrote " + plural.Of(o.Count, "file") + "." }

func batchWriteTool(ctx context.Context, s *Service, in batchWriteInput) (batchWriteOutput, error) {
	var files []wire.File
	for _, path := range slices.Sorted(maps.Keys(in.Files)) {
		files = append(files, wire.File{Path: path, Content: []byte(in.Files[path])})
	}
	_, err := wire.WriteFiles.Call(ctx, s.Sandbox(in.Sandbox, sandbox.Always), files)
	return batchWriteOutput{len(files)}, err
}

type readFileInput struct {
	Path   string `arg:"path"`
	Offset int    `arg:"offset" default:"" about:"Lines to skip"`
	Limit  int    `arg:"limit" default:"" about:"Lines to read; all by default"`
	Target
}

func readFileTool(ctx context.Context, s *Service, in readFileInput) (Unstructured, error) {
	res, err := wire.ReadFile.Call(ctx, s.Sandbox(in.Sandbox, sandbox.IfExists),
		wire.ReadRequest{Path: in.Path, Offset: in.Offset, Limit: in.Limit, MaxOutput: s.Config.MaxOutput})
	if err != nil {
		return Unstructured{}, err
	}
	return s.ShowFile(ctx, wire.Abs(in.Path), in.Offset, res)
}

// ShowFile shapes the part of a file that was read.
func (s *Service) ShowFile(ctx context.Context, path string, offset int, res wire.ReadResult) (Unstructured, error) {
	if res.Picture {
		p, err := picture.Fit(res.Content)
		if err != nil {
			return Unstructured{}, fmt.Errorf("read %s as a picture: %w", path, err)
		}
		return Unstructured{Content: fmt.Sprintf("%s: %v", path, p), Picture: p}, nil
	}
	switch {
	case res.Cut && res.Lines == 0:
		notes.Addf(ctx, "This is only the start of one long line; %s has %d bytes. Read the rest with `exec`.", path, res.Size)
	case res.Cut:
		notes.Addf(ctx, "This is %d of the %d bytes in %s; the rest is omitted. Go on with offset=%d.", len(res.Content), res.Size, path, offset+res.Lines)
	case len(res.Content) == 0 && offset > 0:
		notes.Addf(ctx, "The file has no lines after the first %d.", offset)
	}
	if res.Cut {
		res.Content = SecretsOf(ctx).MaskEnd(res.Content)
	}
	return Unstructured{Content: s.show(ctx, clip.Output{Head: res.Content})}, nil
}

type editFileInput struct {
	Path string `arg:"path"`
	Old  string `arg:"old" about:"Must occur exactly once, unless all is set"`
	New  string `arg:"new"`
	All  bool   `arg:"all" default:""`
	Target
}

type editFileOutput struct {
	Replaced int `json:"replaced"`
}

func (o editFileOutput) Text() string { return "Replaced " + plural.Of(o.Replaced, "occurrence") + "." }

func editFileTool(ctx context.Context, s *Service, in editFileInput) (editFileOutput, error) {
	if in.Old == "" {
		return editFileOutput{}, errors.New("`old` is empty; use `write_file` to replace the whole file")
	}
	count, err := wire.EditFile.Call(ctx, s.Sandbox(in.Sandbox, sandbox.Always),
		wire.EditRequest{Path: in.Path, Old: in.Old, New: in.New, All: in.All})
	return editFileOutput{count}, err
}
