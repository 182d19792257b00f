package graph

import (
	"context"
	"encoding/json"
	"os"
	"strconv"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/tools"
)

// Views returns what the dashboard polls.
func Views() []tools.Tool {
	return []tools.Tool{tools.Declare(tools.Tool{Name: "graphs",
		Description: "A sandbox's recent graphs, newest first, and the steps of one of them, whichever server runs it."}, graphsView)}
}

type viewInput struct {
	ID string `arg:"id" default:"" about:"The graph to show; the newest by default"`
	tools.Target
}

type listed struct {
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	Running bool      `json:"running"`
}

type viewOutput struct {
	Graphs []listed `json:"graphs"`
	Shown  *chart   `json:"shown"`
}

func (viewOutput) Text() string { return "" }

func graphsView(_ context.Context, s *tools.Service, in viewInput) (viewOutput, error) {
	out := viewOutput{Graphs: []listed{}}
	for _, f := range folders(s) {
		id, sandbox := f.names()
		if sandbox != in.Sandbox {
			continue
		}
		// The lock is tried first: once it is free, the chart is the last.
		graph := listed{ID: id, Started: startOf(id), Running: hostfs.HeldExclusively(f.lock())}
		if out.Graphs = append(out.Graphs, graph); out.Shown == nil || id == in.ID {
			out.Shown = f.read(graph.Running)
		}
	}
	return out, nil
}

// idNoise is the number of random characters that follow the time in an id.
const idNoise = 3

func startOf(id string) time.Time {
	ms, _ := strconv.ParseInt(id[:max(0, len(id)-idNoise)], 36, 64) // what is no id is as old as can be
	return time.UnixMilli(ms).UTC()
}

// read returns nil for a graph that has only just begun, or has just been pruned.
func (f folder) read(alive bool) *chart {
	var p chart
	if data, _ := os.ReadFile(f.file()); json.Unmarshal(data, &p) != nil {
		return nil
	}
	if p.State == running && !alive {
		p.State = interrupted
		for i, t := range p.Steps {
			if t.State == waiting || t.State == running {
				p.Steps[i].State = interrupted
			}
		}
	}
	return &p
}
