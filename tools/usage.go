package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
)

type statsOutput struct {
	State       sandbox.State `json:"state"`
	CPUSeconds  float64       `json:"cpu_seconds"`
	MemoryUsed  int64         `json:"memory_used"`
	MemoryTotal int64         `json:"memory_total"`
	DiskUsed    int64         `json:"disk_used"`
	DiskFree    int64         `json:"disk_free"`
	Processes   int           `json:"processes"`
	Jobs        []string      `json:"jobs"`
}

func (o statsOutput) Text() string {
	if o.State != sandbox.Running {
		return fmt.Sprintf("The sandbox is %s. Disk: %v used.", o.State, config.Size(o.DiskUsed))
	}
	return fmt.Sprintf("CPU: %.2f s\nMemory: %v of %v\nDisk: %v used, %v free\nProcesses: %d\nRunning jobs: %s", o.CPUSeconds,
		config.Size(o.MemoryUsed), config.Size(o.MemoryTotal), config.Size(o.DiskUsed), config.Size(o.DiskFree),
		o.Processes, strings.Join(o.Jobs, ", "))
}

func statsTool(ctx context.Context, s *Service, in Target) (out statsOutput, err error) {
	out = statsOutput{State: sandbox.Stopped, Jobs: []string{}}
	if out.DiskUsed, err = s.DiskUsed(ctx, in.Sandbox); err != nil {
		return out, err
	}
	if s.IsPaused(ctx, in.Sandbox) {
		out.State = sandbox.Paused
		return out, nil
	}
	box := s.Sandbox(in.Sandbox, sandbox.IfRunning)
	res, err := wire.Stats.Call(ctx, box, wire.None{})
	if errors.Is(err, keeper.ErrNotRunning) {
		return out, nil
	}
	if err != nil {
		return out, err
	}
	out.State, out.CPUSeconds, out.Processes = sandbox.Running, res.CPUSeconds, res.Processes
	out.MemoryUsed, out.MemoryTotal, out.DiskFree = res.MemoryUsed, res.MemoryTotal, res.DiskFree
	out.DiskUsed = max(out.DiskUsed, res.DiskUsed) // the host cannot see an engine's volumes
	out.Jobs, err = runningJobs(ctx, box)
	return out, err
}

type healthEntry struct {
	Name           string        `json:"name"`
	State          sandbox.State `json:"state"`
	Alive          bool          `json:"alive"`
	DiskPressure   bool          `json:"disk_pressure"`
	MemoryPressure bool          `json:"memory_pressure"`
}

func (e healthEntry) Text() string {
	switch {
	case e.State != sandbox.Running:
		return fmt.Sprintf("%s: %s", e.Name, e.State)
	case !e.Alive:
		return e.Name + ": running, but does not answer"
	default:
		return fmt.Sprintf("%s: alive; disk pressure: %t; memory pressure: %t", e.Name, e.DiskPressure, e.MemoryPressure)
	}
}

type healthOutput struct {
	Sandboxes []healthEntry `json:"sandboxes"`
}

func (o healthOutput) Text() string { return lines(o.Sandboxes, "No sandboxes.") }

func healthTool(ctx context.Context, s *Service, _ struct{}) (healthOutput, error) {
	boxes, err := s.List(ctx)
	out := healthOutput{Sandboxes: make([]healthEntry, len(boxes))}
	var checks sync.WaitGroup
	for i, box := range boxes {
		checks.Go(func() { out.Sandboxes[i] = s.checkHealth(ctx, box) })
	}
	checks.Wait()
	return out, err
}

func (s *Service) checkHealth(ctx context.Context, box sandbox.Summary) healthEntry {
	const patience, lowDisk = 5 * time.Second, 1 << 30
	entry := healthEntry{Name: box.Name, State: box.State}
	if box.State != sandbox.Running {
		return entry
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	res, err := wire.Stats.Call(ctx, s.Sandbox(box.Name, sandbox.IfRunning), wire.None{})
	if err != nil {
		notes.Addf(ctx, "%s does not answer (%v). `reset` restarts it and keeps its workspace.", box.Name, err)
		return entry
	}
	entry.Alive = true
	entry.DiskPressure = res.DiskFree < min(lowDisk, res.DiskTotal/10)
	entry.MemoryPressure = res.MemoryFree < res.MemoryTotal/10
	return entry
}
