package tools

import (
	"context"
	"fmt"
	"strings"

	"sandbox-mcp/internal/build"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/sandbox"
)

type buildImageInput struct {
	Name          string `arg:"name"`
	Containerfile string `arg:"containerfile" about:"Its text"`
	Context       string `arg:"context" default:"" about:"Host folder for COPY"`
}

type buildImageOutput struct {
	Name        string `json:"name"`
	Size        int64  `json:"size"`
	Digest      string `json:"digest"`
	StepsRun    int    `json:"steps_run"`
	StepsCached int    `json:"steps_cached"`
}

func (o buildImageOutput) Text() string {
	return fmt.Sprintf("Built %s (%v): %s run, %d cached. Start it with `create` or `restore`.", o.Name, config.Size(o.Size), plural.Of(o.StepsRun, "step"), o.StepsCached)
}

func buildImageTool(ctx context.Context, s *Service, in buildImageInput) (out buildImageOutput, err error) {
	if words := strings.Fields(in.Containerfile); len(words) == 1 {
		return out, fmt.Errorf("`containerfile` takes the file's text, which starts with FROM, and not a path such as %.200q", words[0])
	}
	req := sandbox.BuildRequest{Name: in.Name, Containerfile: in.Containerfile}
	if in.Context != "" {
		place, err := s.openHostPath(ctx, in.Context, hostpath.Read, "to build an image")
		if err != nil {
			return out, fmt.Errorf("`context`: %w", err)
		}
		defer place.Close()
		if place.Name != "." {
			return out, fmt.Errorf("`context`: %q is a file; give the folder that COPY reads from", place.Path(place.Name))
		}
		req.Context, err = build.NewContext(place.Root, func(name string) error {
			if refused := place.Check(name); refused != nil {
				return refused
			}
			return nil
		})
		if err != nil {
			return out, err
		}
	}
	built, err := s.BuildImage(ctx, req)
	return buildImageOutput{built.Name, built.Size, built.Digest, built.Ran, built.Cached}, err
}
