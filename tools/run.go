package tools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"sandbox-mcp/internal/artifact"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/picture"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
)

type runInput struct {
	Code     string            `arg:"code"`
	Language string            `arg:"language" default:"shell" enum:"shell,python,node"`
	Files    map[string]string `arg:"files" default:"" about:"Content by path"`
	Timeout  seconds           `arg:"timeout" default:"30"`
	Image    string            `arg:"image" default:""`
	Check    bool              `arg:"check" default:"" about:"Only check the syntax"`
}

type runOutput struct {
	ExecReply
	Artifacts []artifact.File `json:"artifacts"`
	pictures  []*picture.Picture
}

func (o runOutput) Text() string {
	text := o.ExecReply.Text()
	if len(o.Artifacts) > 0 {
		text = withLine(text, "[artifacts]")
	}
	for _, file := range o.Artifacts {
		text = withLine(text, strings.TrimSpace(fmt.Sprintf("%q %s sha256:%s %s", file.Path, plural.Of(file.Size, "byte"), file.SHA256, file.URI)))
	}
	return text
}

func (o runOutput) Attachments() Attachments { return Attachments{o.pictures, o.Artifacts} }

func runTool(ctx context.Context, s *Service, in runInput) (out runOutput, err error) {
	program := programFor(in.Language, in.Code, in.Check)
	program.exec.Timeout, program.exec.MaxOutput = in.Timeout.duration(), s.Config.MaxOutput
	files, inputs := runFiles(in.Files, program)
	out.Artifacts = []artifact.File{}
	err = s.Throwaway(ctx, in.Image, func(box wire.Caller) error {
		if len(files) > 0 {
			if _, err := wire.WriteFiles.Call(ctx, box, files); err != nil {
				return err
			}
		}
		res, err := keeper.Exec.Call(ctx, box, keeper.ExecRequest{ExecRequest: program.exec, Label: "run " + in.Language + ": " + in.Code})
		if err != nil {
			return err
		}
		res.Job = "" // none was asked for, whatever the guest says
		if out.ExecReply = s.ShowExec(ctx, res); in.Check {
			return nil
		}
		wholeOutputs := slices.DeleteFunc([]string{short(res.Stdout.File), short(res.Stderr.File)}, func(name string) bool { return name == "" })
		made, err := s.collect(ctx, box, wire.CollectRequest{Inputs: inputs, Also: wholeOutputs})
		if out.Artifacts = append(out.Artifacts, made...); err != nil {
			notes.Addf(ctx, "The files that the run made could not be collected: %v.", err)
		}
		return nil
	})
	if err != nil {
		return out, err
	}
	adviseOnRun(ctx, in, out.ExecReply)
	out.pictures = s.showPictures(ctx, out.Artifacts)
	return out, nil
}

// runFiles returns what to write before a run, and the digests by which to tell that it is unchanged.
func runFiles(given map[string]string, p program) (files []wire.File, digests map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		files = append(files, wire.File{Path: name, Content: []byte(given[name])})
	}
	if p.source.Path != "" {
		files = append(files, p.source)
	}
	digests = map[string]string{}
	for _, file := range files {
		digests[strings.TrimPrefix(path.Clean(wire.Abs(file.Path)), wire.Workspace+"/")] = fmt.Sprintf("%x", sha256.Sum256(file.Content))
	}
	return files, digests
}

func (s *Service) collect(ctx context.Context, box wire.Caller, req wire.CollectRequest) ([]artifact.File, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	stream, err := wire.Collect.Open(ctx, box, req)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	files, err := s.Artifacts().Keep(stream, SecretsOf(ctx).Writer)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(files, func(f artifact.File) bool { return f.URI == "" }) {
		notes.Addf(ctx, "Files with no URI were not kept: the limits are %v a file and %v a run. For more, use `exec` and `download`.",
			config.Size(artifact.MaxFileSize), config.Size(artifact.MaxRunSize))
	}
	res, err := wire.Collect.Result(stream)
	if res.Omitted > 0 {
		notes.Addf(ctx, "The list leaves out %s: the limits are %d files and %v. Pack them into one archive, or use `exec` and `download`.",
			plural.Of(res.Omitted, "more file"), wire.MaxCollectedFiles, config.Size(wire.MaxCollectedBytes))
	}
	return files, err
}

// showPictures returns as many as a client takes in one result.
func (s *Service) showPictures(ctx context.Context, files []artifact.File) (pictures []*picture.Picture) {
	const most, mostBytes = 8, 700 << 10
	var shown []string
	size, tried := 0, 0
	for _, file := range files {
		if file.URI == "" || !slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp"}, strings.ToLower(path.Ext(file.Path))) {
			continue
		}
		if tried++; tried > most {
			notes.Addf(ctx, "Only the first %d pictures are shown.", most)
			break
		}
		var p *picture.Picture
		_, data, err := s.Artifacts().Read(file.URI)
		if err == nil {
			p, err = picture.Fit(data)
		}
		switch {
		case err != nil:
			notes.Addf(ctx, "%.200q is not shown as a picture: %v.", file.Path, err)
		case size+len(p.Data) > mostBytes:
			notes.Addf(ctx, "%.200q is not shown, because the result has no more room; read it as a resource.", file.Path)
		default:
			size, pictures, shown = size+len(p.Data), append(pictures, p), append(shown, strconv.Quote(file.Path))
		}
	}
	if len(shown) > 1 {
		notes.Addf(ctx, "The pictures are, in order: %s.", strings.Join(shown, ", "))
	}
	return pictures
}
