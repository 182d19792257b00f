package tools

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

func reportTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "status", Description: "Show the isolation in use and what it does not cover, before running anything untrusted. Also lists running sandboxes."}, statusTool),
		Declare(Tool{Name: "list_all", Description: "List this project's sandboxes, with stopped ones and kept workspaces, to find one by name."}, listAllTool),
		Declare(Tool{Name: "health", Description: "When calls hang or fail oddly, check that each sandbox answers and has disk and memory."}, healthTool),
		Declare(Tool{Name: "stats", Description: "Show a sandbox's CPU, memory, disk, processes and running jobs, to see why it is slow or what is running."}, statsTool),
		Declare(Tool{Name: "history", Description: "List the commands last run in a sandbox, oldest first, to pick up earlier work."}, historyTool),
		Declare(Tool{Name: "images", Description: "List the images that create can use without a download."}, imagesTool),
	}
}

// lines is the text of a list, or none if it is empty.
func lines[T Reply](items []T, none string) string {
	if len(items) == 0 {
		return none
	}
	text := make([]string, len(items))
	for i, item := range items {
		text[i] = item.Text()
	}
	return strings.Join(text, "\n")
}

// commas lists items within a line.
func commas[T string | int](items []T) string {
	if len(items) == 0 {
		return "none"
	}
	text := make([]string, len(items))
	for i, item := range items {
		text[i] = fmt.Sprint(item)
	}
	return strings.Join(text, ", ")
}

type listOutput struct {
	Sandboxes []summary `json:"sandboxes"`
}

func (o listOutput) Text() string { return lines(o.Sandboxes, "No sandboxes.") }

func isUp(box sandbox.Summary) bool {
	return box.State == sandbox.Running || box.State == sandbox.Paused
}

func (s *Service) list(ctx context.Context, onlyRunning bool) (listOutput, error) {
	all, err := s.List(ctx)
	out := listOutput{Sandboxes: []summary{}}
	for _, box := range all {
		if !onlyRunning || isUp(box) {
			out.Sandboxes = append(out.Sandboxes, summary{box})
		}
	}
	return out, err
}

func listAllTool(ctx context.Context, s *Service, _ struct{}) (listOutput, error) {
	return s.list(ctx, false)
}

type statusOutput struct {
	Isolation   config.Isolation `json:"isolation"`
	Driver      drivers.Name     `json:"driver"`
	Accelerated bool             `json:"accelerated"`
	Limits      vm.Limits        `json:"limits"`
	Project     string           `json:"project"`
	Pool        struct {
		Ready int `json:"ready"`
		Size  int `json:"size"`
	} `json:"pool"`
	Disk sandbox.DiskUse `json:"disk"`
	listOutput
}

func (o statusOutput) Text() string {
	return fmt.Sprintf("New sandboxes get isolation %s (driver %s, accelerated: %t).\nLimits: %s.\nProject: %s\nPool: %d of %d ready.\n%v\n%s",
		o.Isolation, o.Driver, o.Accelerated, describeLimits(o.Limits), o.Project, o.Pool.Ready, o.Pool.Size, o.Disk, lines(o.Sandboxes, "No sandbox is running."))
}

func describeLimits(l vm.Limits) string {
	by := func(means vm.Means) string {
		if means == vm.NotEnforced {
			return string(means)
		}
		return "by " + string(means)
	}
	return fmt.Sprintf("cpus %s, memory %s, disk %s, max_processes %s", by(l.CPUs), by(l.Memory), by(l.Disk), by(l.Processes))
}

func statusTool(ctx context.Context, s *Service, _ struct{}) (out statusOutput, err error) {
	driver, info, err := s.Tier(ctx)
	if err != nil {
		return out, err
	}
	if len(info.Caveats) > 0 {
		notes.Addf(ctx, "About this isolation: %s.", strings.Join(info.Caveats, "; "))
	}
	out = statusOutput{Isolation: driver.Isolation(), Driver: driver, Accelerated: info.Accelerated, Project: s.Dir}
	if out.Limits = info.Limits; driver.Isolation() == config.VM {
		out.Limits = vm.HardwareLimits()
	}
	out.Pool.Ready, out.Pool.Size, out.Disk = s.Spares(), s.Config.Pool, s.DiskUse()
	out.listOutput, err = s.list(ctx, true)
	return out, err
}

type historyInput struct {
	Limit int `arg:"limit" default:"20" max:"1000"`
	Target
}

type historyEntry struct {
	Time       time.Time `json:"time"`
	Command    string    `json:"command"`
	ExitCode   *int      `json:"exit_code"`
	DurationMS float64   `json:"duration_ms"`
	Detail     string    `json:"detail,omitempty"` // its job, or why it has no exit code
}

func (e historyEntry) Text() string {
	outcome := e.Detail
	if e.ExitCode != nil {
		outcome = fmt.Sprintf("exit %d, %.0f ms", *e.ExitCode, e.DurationMS)
	}
	return fmt.Sprintf("%s [%s] %s", e.Time.Format(time.RFC3339), outcome, e.Command)
}

type historyOutput struct {
	Entries []historyEntry `json:"entries"`
}

func (o historyOutput) Text() string { return lines(o.Entries, "No commands yet.") }

func historyTool(ctx context.Context, s *Service, in historyInput) (historyOutput, error) {
	events, err := s.Audit().Recent(ctx, in.Limit, func(e audit.Event) bool { return e.Sandbox == in.Sandbox && e.IsCommand() })
	out := historyOutput{Entries: []historyEntry{}}
	size := 0
	for _, e := range events {
		size += len(e.Subject)
	}
	for _, e := range events {
		if size > s.Config.MaxOutput {
			size -= len(e.Subject)
			notes.Addf(ctx, "The oldest entries were left out for their length.")
			continue
		}
		out.Entries = append(out.Entries, historyEntry{e.Time, e.Subject, e.ExitCode, e.DurationMS, e.Detail})
	}
	return out, err
}

type imageEntry struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

func (e imageEntry) Text() string {
	if e.Name == vm.HostImage {
		return e.Name + " (the host's own system folders; containers only)"
	}
	return fmt.Sprintf("%s (%v)", e.Name, config.Size(e.Size))
}

type imagesOutput struct {
	Images []imageEntry `json:"images"`
}

func (o imagesOutput) Text() string { return lines(o.Images, "No images yet; `create` pulls one.") }

func imagesTool(ctx context.Context, s *Service, _ struct{}) (imagesOutput, error) {
	stored, err := s.Images(ctx)
	out := imagesOutput{Images: []imageEntry{}}
	if s.HasHostImage() {
		out.Images = append(out.Images, imageEntry{Name: vm.HostImage})
	}
	for _, image := range stored {
		out.Images = append(out.Images, imageEntry{image.Name, image.Size})
	}
	return out, err
}
