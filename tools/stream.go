package tools

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
)

// StreamedExec is exec for a caller that takes the output as it comes. begin is
// called once the command has started. Call it Patiently, since it cannot become a job.
func StreamedExec(begin func() (stdout, stderr io.Writer)) Tool {
	return Declare(Tool{Name: "exec", Effect: Destroys,
		Description: "Run a shell command and stream its output, with no limit on size. " +
			"It starts with the shell's directory and variables, and does not change them. Hanging up kills it."},
		func(ctx context.Context, s *Service, in execInput) (streamOutput, error) {
			out, err := streamCommand(ctx, s.Sandbox(in.Sandbox, sandbox.Always), in, begin)
			if errors.Is(err, wire.ErrLost) {
				err = keeper.ErrInterrupted
			}
			return out, err
		})
}

type streamOutput struct {
	ExitCode   int     `json:"exit_code"`
	DurationMS float64 `json:"duration_ms"`
	TimedOut   bool    `json:"timed_out"`
}

func (streamOutput) Text() string { return "" }

func streamCommand(ctx context.Context, box sandbox.Caller, in execInput, begin func() (stdout, stderr io.Writer)) (out streamOutput, err error) {
	req := wire.RunRequest{ID: rand.Text(), Command: wire.Command{Script: in.Command, Workdir: in.Workdir, User: in.User}}
	stream, err := wire.Run.Open(ctx, box, req)
	if err != nil {
		return out, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	started := time.Now()
	var timedOut atomic.Bool
	if in.Timeout > 0 {
		defer time.AfterFunc(in.Timeout.duration(), func() {
			timedOut.Store(true)
			_, _ = wire.Signal.Call(ctx, box, wire.KillRequest{Name: req.ID, Signal: "KILL"}) // it may just have ended
		}).Stop()
	}
	go func() {
		_, _ = io.WriteString(stream, in.Stdin) // a command need not read its input
		_ = stream.CloseWrite()
	}()
	var stdout io.Writer
	stdout, stream.Stderr = begin()
	stream.Note = func(note string) { notes.Addf(ctx, "%s", note) }
	if _, err = stream.WriteTo(stdout); err != nil {
		return out, err
	}
	out.ExitCode, err = wire.Run.Result(stream)
	out.DurationMS = Milliseconds(time.Since(started))
	if out.TimedOut = timedOut.Load() && out.ExitCode == statusKilled; out.TimedOut {
		out.ExitCode = statusTimedOut
	}
	return out, err
}
