package tools

import (
	"context"
	"fmt"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/sandbox"
)

func forkTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "clone", Effect: Adds,
			Description: "Copy a sandbox to a new name, to try alternatives. A QEMU VM's processes come along."}, cloneTool),
		Declare(Tool{Name: "pause", Effect: Adds, Idempotent: true, Description: "Freeze a sandbox's processes until resume, to save CPU while it is not needed."}, pauseTool),
		Declare(Tool{Name: "resume", Effect: Adds, Idempotent: true, Description: "Let a paused sandbox go on."}, resumeTool),
	}
}

type cloneInput struct {
	Source    string `arg:"source"`
	Target    string `arg:"target"`
	Workspace bool   `arg:"workspace" default:"true"`
}

type cloneOutput struct {
	Name      string `json:"name"`
	Source    string `json:"source"`
	Live      bool   `json:"live"`
	Workspace bool   `json:"workspace"`
}

func (o cloneOutput) Text() string {
	text := fmt.Sprintf("Cloned %s to %s: its files, directory and exported variables, but not its running processes.", o.Source, o.Name)
	if o.Live {
		text = fmt.Sprintf("Cloned %s to %s live: its files, running processes and shell are now in both.", o.Source, o.Name)
	}
	if !o.Workspace {
		text += " The clone's workspace is empty."
	}
	return text + " Forwards and syncs stay with the source."
}

func cloneTool(ctx context.Context, s *Service, in cloneInput) (cloneOutput, error) {
	live, err := s.Clone(ctx, in.Source, in.Target, in.Workspace)
	return cloneOutput{Name: in.Target, Source: in.Source, Live: live, Workspace: in.Workspace}, err
}

type pauseOutput struct {
	Name  string        `json:"name"`
	State sandbox.State `json:"state"`
}

func (o pauseOutput) Text() string { return fmt.Sprintf("%s is %s.", o.Name, o.State) }

func pauseTool(ctx context.Context, s *Service, in Target) (pauseOutput, error) {
	changed, err := s.SetPaused(ctx, in.Sandbox, true)
	if err == nil && !changed {
		notes.Addf(ctx, "It was paused already.")
	}
	return pauseOutput{in.Sandbox, sandbox.Paused}, err
}

func resumeTool(ctx context.Context, s *Service, in Target) (pauseOutput, error) {
	changed, err := s.SetPaused(ctx, in.Sandbox, false)
	if err == nil && !changed {
		notes.Addf(ctx, "It was not paused.")
	}
	return pauseOutput{in.Sandbox, sandbox.Running}, err
}
