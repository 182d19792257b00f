package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/tools"
)

// run is a graph under way.
type run struct {
	*tools.Service
	sandbox string
	nodes   []*node
	started time.Time
	mould   *sandbox.Mould
	board   *board
	total   tally
}

func begin(ctx context.Context, s *tools.Service, name string, nodes []*node) (r *run, err error) {
	r = &run{Service: s, sandbox: name, nodes: nodes, started: time.Now()}
	if r.mould, err = s.Mould(ctx, name); err != nil {
		return nil, err
	}
	if r.board, err = openBoard(ctx, s, name, nodes); err != nil {
		return nil, errors.Join(err, r.mould.Close())
	}
	return r, nil
}

// finish runs the steps, and returns once no clone is left.
func (r *run) finish(ctx context.Context) output {
	var steps sync.WaitGroup
	for _, n := range r.nodes {
		steps.Go(func() { r.take(ctx, n) })
	}
	steps.Wait()
	out := output{Graph: r.board.id, State: succeeded}
	for _, n := range r.nodes {
		if n.made != nil {
			r.handBack(ctx, n)
			n.made.spool.Close()
		}
		if out.State != cancelled && (n.outcome.State == failed || n.outcome.State == cancelled) {
			out.State = n.outcome.State
		}
	}
	out.DurationMS = tools.Milliseconds(time.Since(r.started))
	if err := errors.Join(r.mould.Close(), r.board.close(out)); err != nil {
		notes.Addf(ctx, "The graph's files on the host: %v.", err)
	}
	return out
}

// take waits for a step's parents, and gives it an outcome.
func (r *run) take(ctx context.Context, n *node) {
	defer close(n.done)
	if culprit := n.await(); culprit != "" {
		n.outcome.Reason = culprit + " failed"
		r.announce(ctx, n, skipped)
		r.doomAfter(n, culprit)
		return
	}
	err := cmp.Or(ctx.Err(), n.clash())
	if err == nil {
		quietly := progress.With(ctx, func(progress.Update) {}) // the clones' starts would drown the steps' news
		err = r.mould.Cast(quietly, func(clone wire.Caller) error {
			n.started = time.Now()
			r.announce(ctx, n, running)
			return r.execute(quietly, n, clone)
		})
	}
	switch {
	case err == nil:
		r.announce(ctx, n, succeeded)
	case ctx.Err() != nil:
		r.announce(ctx, n, cancelled)
	default:
		n.outcome.Reason = fmt.Sprintf("%.1000s", tools.SecretsOf(ctx).Mask(err.Error()))
		r.announce(ctx, n, failed)
		r.doomAfter(n, n.ID)
	}
}

// await returns once every parent is done, or at once with the id of an ancestor that has failed.
func (n *node) await() (culprit string) {
	for _, parent := range n.parents {
		select {
		case culprit = <-n.doomed:
			return culprit
		case <-parent.done:
		}
	}
	if len(n.doomed) > 0 {
		return <-n.doomed
	}
	return ""
}

// doomAfter tells n's children not to run. It comes before n is done.
func (r *run) doomAfter(n *node, culprit string) {
	for _, other := range r.nodes {
		if slices.Contains(other.parents, n) {
			select {
			case other.doomed <- culprit:
			default: // it has a reason already
			}
		}
	}
}

func (r *run) announce(ctx context.Context, n *node, now state) {
	n.outcome.State = now
	progress.Step(ctx, n.outcome.String())
	const shown = 2000
	brief := n.outcome
	brief.Stdout, brief.Stderr = r.ShowPart(ctx, shorten(n.stdout, shown)), r.ShowPart(ctx, shorten(n.stderr, shown))
	r.board.update(brief, n.started)
}

func (r *run) execute(ctx context.Context, n *node, clone wire.Caller) error {
	for _, ancestor := range n.ancestors {
		if ancestor.made == nil {
			continue
		}
		if err := ancestor.made.send(ctx, clone, path.Clean); err != nil {
			return fmt.Errorf("pass on the outputs of %s: %w", ancestor.ID, err)
		}
	}
	res, err := keeper.Exec.Call(ctx, clone, keeper.ExecRequest{Label: "step " + n.ID + ": " + n.Command, ExecRequest: wire.ExecRequest{
		Command: wire.Command{Script: n.Command}, Timeout: time.Duration(n.Timeout * float64(time.Second)), MaxOutput: r.Config.MaxOutput,
	}})
	if err != nil {
		return err
	}
	n.stdout, n.stderr = shorten(res.Stdout, r.Config.MaxOutput), shorten(res.Stderr, r.Config.MaxOutput)
	n.outcome.ExitCode, n.outcome.TimedOut, n.outcome.DurationMS = &res.ExitCode, res.TimedOut, tools.Milliseconds(res.Duration)
	err = r.collect(ctx, n, clone) // of a step that failed too, since its report may be among them
	switch {
	case res.TimedOut:
		return fmt.Errorf("it was killed at its timeout of %v s", n.Timeout)
	case res.ExitCode != 0:
		return fmt.Errorf("exit code %d", res.ExitCode)
	default:
		return err
	}
}

// collect takes all the outputs that it can, and returns the first failure.
func (r *run) collect(ctx context.Context, n *node, clone wire.Caller) (failure error) {
	if len(n.Outputs) == 0 {
		return nil
	}
	spool, err := r.mould.Spool()
	if err != nil {
		return err
	}
	n.made = &bundle{spool: spool, files: map[string]tree.State{}}
	for _, output := range n.Outputs {
		if err := n.made.add(ctx, clone, output, &r.total); err != nil && failure == nil {
			failure = fmt.Errorf("the output %.200q: %w", output, err)
		}
	}
	return failure
}

// handBack copies a step's outputs to the given sandbox, in a folder of their own, so that they replace nothing.
func (r *run) handBack(ctx context.Context, n *node) {
	if ctx.Err() != nil || len(n.made.parts) == 0 {
		return
	}
	box := r.Sandbox(r.sandbox, sandbox.IfExists)
	variables, err := wire.Env.Call(ctx, box, wire.EnvRequest{})
	folder := path.Join(fmt.Sprintf("%.1000s", cmp.Or(variables["TMPDIR"], "/tmp")), "graph-"+r.board.id, n.ID)
	place := func(name string) string {
		if tree.Below(name+"/.", wire.Workspace) {
			name = strings.TrimPrefix(name, wire.Workspace)
		}
		return path.Join(folder, name)
	}
	if err == nil {
		err = n.made.send(ctx, box, place)
	}
	if err != nil {
		notes.Addf(ctx, "The outputs of %s could not be copied to the sandbox %q: %v.", n.ID, r.sandbox, err)
		return
	}
	for _, p := range n.made.parts {
		n.outcome.Outputs = append(n.outcome.Outputs, place(p.path))
	}
	notes.Addf(ctx, "The outputs are in the sandbox %q at the paths given, for `read_file`, `exec` or `download`. Its workspace is unchanged.", r.sandbox)
}
