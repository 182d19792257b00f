// Package graph is the toolset that runs steps in parallel, each in a clone of
// one sandbox: run_graph. A graph's progress is kept in the project's state
// folder, where the dashboard reads it through Views.
package graph

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/tools"
)

// Tools returns the toolset.
func Tools() []tools.Tool {
	return []tools.Tool{
		tools.Declare(tools.Tool{Name: "run_graph", Effect: tools.Adds,
			Description: "Run shell steps in parallel, each in a fresh clone of the sandbox once those it depends on have succeeded. " +
				"Only declared outputs pass to later steps and come back; other changes are lost."}, runGraph),
	}
}

type input struct {
	Steps []step `arg:"steps"`
	tools.Target
}

// state is how far a step or a graph has come.
type state string

const (
	waiting     state = "waiting"
	running     state = "running"
	succeeded   state = "succeeded"
	failed      state = "failed"
	skipped     state = "skipped"
	cancelled   state = "cancelled"
	interrupted state = "interrupted" // its server died
)

// outcome is a step as a caller sees it.
type outcome struct {
	ID         string   `json:"id"`
	State      state    `json:"state"`
	Reason     string   `json:"reason,omitempty"` // why it failed or was skipped
	ExitCode   *int     `json:"exit_code,omitempty"`
	TimedOut   bool     `json:"timed_out,omitempty"`
	DurationMS float64  `json:"duration_ms,omitempty"`
	Stdout     string   `json:"stdout,omitempty"`
	Stderr     string   `json:"stderr,omitempty"`
	Outputs    []string `json:"outputs,omitempty"` // in the given sandbox
}

func (o outcome) String() string {
	line := fmt.Sprintf("%s %s", o.ID, o.State)
	if o.ExitCode != nil {
		line += fmt.Sprintf(" in %.1f s", o.DurationMS/1000)
	}
	if o.Reason != "" {
		line += ": " + o.Reason
	}
	return line
}

type output struct {
	Graph      string    `json:"graph"`
	State      state     `json:"state"`
	DurationMS float64   `json:"duration_ms"`
	Steps      []outcome `json:"steps"`
}

// Text ends with the summary, since `logs` shows the end of a job.
func (o output) Text() string {
	var lines []string
	byState := map[state][]string{}
	for _, s := range o.Steps {
		byState[s.State] = append(byState[s.State], s.ID)
		lines = append(lines, "["+s.String()+"]")
		if s.Stdout != "" {
			lines = append(lines, strings.TrimSuffix(s.Stdout, "\n"))
		}
		if s.Stderr != "" {
			lines = append(lines, "[stderr]", strings.TrimSuffix(s.Stderr, "\n"))
		}
		for _, path := range s.Outputs {
			lines = append(lines, "[output] "+path)
		}
	}
	summary := fmt.Sprintf("Graph %s in %.1f s: %d of %s succeeded", o.State, o.DurationMS/1000, len(byState[succeeded]), plural.Of(len(o.Steps), "step"))
	for _, other := range []state{failed, skipped, cancelled} {
		if ids := byState[other]; ids != nil {
			summary += fmt.Sprintf("; %s: %s", other, strings.Join(ids, ", "))
		}
	}
	return strings.Join(append(lines, summary+"."), "\n")
}

func runGraph(ctx context.Context, s *tools.Service, in input) (output, error) {
	nodes, err := arrange(in.Steps)
	if err != nil {
		return output{}, fmt.Errorf("run_graph: %w", err)
	}
	r, err := begin(ctx, s, in.Sandbox, nodes)
	if err != nil {
		return output{}, err
	}
	out := r.finish(ctx)
	var streams []*clip.Output
	for _, n := range nodes {
		streams = append(streams, &n.stdout, &n.stderr)
	}
	if share(s.Config.MaxOutput, streams) {
		notes.Addf(ctx, "The steps share max_output, so some output was cut. To keep all of it, send it to a file that is in `outputs`.")
	}
	for _, n := range nodes {
		n.outcome.Stdout, n.outcome.Stderr = s.ShowPart(ctx, n.stdout), s.ShowPart(ctx, n.stderr)
		out.Steps = append(out.Steps, n.outcome)
	}
	return out, nil
}

// share cuts streams to room bytes in all, the longest ones alike, and reports whether any lacks something.
func share(room int, streams []*clip.Output) (cut bool) {
	size := func(o *clip.Output) int { return len(o.Head) + len(o.Tail) }
	slices.SortStableFunc(streams, func(a, b *clip.Output) int { return size(a) - size(b) })
	for i, o := range streams {
		*o = shorten(*o, room/(len(streams)-i))
		room, cut = room-size(o), cut || o.Omitted > 0
	}
	return cut
}

// shorten keeps at most limit bytes from the two ends. It drops the name of the whole, which went with its clone.
func shorten(o clip.Output, limit int) clip.Output {
	size := len(o.Head) + len(o.Tail)
	if o.File = ""; size <= limit {
		return o
	}
	head, tail := o.Head, o.Tail
	if len(tail) == 0 {
		tail = head
	}
	head, tail = head[:min(len(head), limit/2)], tail[len(tail)-min(len(tail), limit/2):]
	return clip.Output{Head: slices.Clone(head), Tail: slices.Clone(tail), Omitted: o.Omitted + int64(size-len(head)-len(tail))}
}
