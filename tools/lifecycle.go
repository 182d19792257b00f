package tools

import (
	"context"
	"fmt"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/sandbox"
)

func lifecycleTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "create", Effect: Destroys, Idempotent: true, OpenWorld: true,
			Description: "Make a sandbox with a chosen image or size; any other is made on first use. " +
				"On an existing name it resizes, which restarts it and keeps its files."}, createTool),
		Declare(Tool{Name: "reset", Effect: Destroys, Idempotent: true,
			Description: "Return a broken sandbox to its image, dropping installed packages, variables and jobs. /workspace is kept."}, resetTool),
		Declare(Tool{Name: "destroy", Effect: Destroys, Idempotent: true,
			Description: "Remove a sandbox that you are done with. Its /workspace is kept for the next one of that name."}, destroyTool),
	}
}

type createInput struct {
	Sandbox   string `arg:"sandbox"`
	Image     string `arg:"image" default:"" about:"An OCI image, such as node:22"`
	CPUs      int    `arg:"cpus" default:""`
	Memory    string `arg:"memory" default:"" about:"Such as 512M or 4G"`
	Isolation string `arg:"isolation" default:"" about:"vm, container, docker or process; never weaker than configured"`
}

type summary struct{ sandbox.Summary }

func (s summary) Text() string {
	text := fmt.Sprintf("%s: %s, isolation %s (%s)", s.Name, s.State, s.Isolation, s.Driver)
	if s.State != sandbox.Workspace {
		text += fmt.Sprintf(", image %s, %s, %v", s.Image, plural.Of(s.CPUs, "CPU"), config.Size(s.Memory))
	}
	if s.Parent != "" {
		text += fmt.Sprintf(", a child of %s that ends in %v", s.Parent, max(0, time.Until(*s.Expires)).Round(time.Second))
	}
	for _, f := range s.Forwards {
		text += fmt.Sprintf(", port %d at localhost:%d", f.Port, f.HostPort)
	}
	return text
}

func createTool(ctx context.Context, s *Service, in createInput) (out summary, err error) {
	req := sandbox.Request{Image: in.Image, CPUs: in.CPUs}
	if in.Isolation != "" {
		if req.Isolation, err = config.ParseIsolation(in.Isolation); err != nil {
			return out, fmt.Errorf("`isolation`: %w", err)
		}
	}
	if in.Memory != "" {
		if req.Memory, err = config.ParseSize(in.Memory); err == nil {
			err = config.CheckMemory(req.Memory)
		}
		if err != nil {
			return out, fmt.Errorf("`memory`: %w", err)
		}
		req.Memory &^= 1<<20 - 1 // machines take whole MiB
	}
	out.Summary, err = s.Create(ctx, in.Sandbox, req)
	return out, err
}

type resetInput struct {
	WipeWorkspace bool `arg:"wipe_workspace" default:"" about:"Delete /workspace too"`
	Target
}

type destroyInput struct {
	Sandbox       string `arg:"sandbox"`
	WipeWorkspace bool   `arg:"wipe_workspace" default:"" about:"Delete /workspace too"`
}

type removal struct {
	Name          string `json:"name"`
	WorkspaceKept bool   `json:"workspace_kept"`
	verb          string
	image         string // that a reset returns to
}

func (r removal) Text() string {
	did := r.verb + " " + r.Name
	if r.image != "" {
		did += " to the image " + r.image
	}
	if r.WorkspaceKept {
		return did + "; its workspace is kept."
	}
	return did + " and wiped its workspace."
}

func resetTool(ctx context.Context, s *Service, in resetInput) (removal, error) {
	res, err := s.Reset(ctx, in.Sandbox, in.WipeWorkspace)
	notePrevious(ctx, res.KeptPrevious, in.WipeWorkspace)
	return removal{in.Sandbox, !in.WipeWorkspace, "Reset", res.Image}, err
}

func destroyTool(ctx context.Context, s *Service, in destroyInput) (removal, error) {
	in.WipeWorkspace = in.WipeWorkspace || s.IsChild(ctx, in.Sandbox)
	return removal{in.Sandbox, !in.WipeWorkspace, "Destroyed", ""}, s.Destroy(ctx, in.Sandbox, in.WipeWorkspace)
}
