package tools

import (
	"context"
	"fmt"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
)

func jobTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "bg", Effect: Destroys,
			Description: "Start a server, watcher or interactive program as a job, and return at once."}, bgTool),
		Declare(Tool{Name: "logs", Effect: Reads,
			Description: "Read a job's output and state. Use wait or until instead of polling."}, logsTool),
		Declare(Tool{Name: "send", Effect: Destroys,
			Description: "Answer a prompt or drive a REPL started by bg: write to its stdin and get its reply."}, sendTool),
		Declare(Tool{Name: "kill", Effect: Destroys,
			Description: "Stop or signal a job from bg or a slow call, with everything that it started."}, killTool),
	}
}

// runningJobs bounds the names that a guest gives. The list is never nil.
func runningJobs(ctx context.Context, box wire.Caller) ([]string, error) {
	const most = 256
	jobs, err := wire.Jobs.Call(ctx, box, wire.None{})
	names := []string{}
	for _, name := range jobs[:min(len(jobs), most)] {
		names = append(names, short(name))
	}
	return names, err
}

type bgInput struct {
	Command string `arg:"command"`
	Name    string `arg:"name" default:""`
	Workdir string `arg:"workdir" default:""`
	TTY     bool   `arg:"tty" default:"" about:"Give it a terminal"`
	User    string `arg:"user" default:""`
	Restart bool   `arg:"restart" default:"" about:"Start it again whenever the sandbox starts"`
	Target
}

type bgOutput struct {
	Name string `json:"name"`
	PID  int    `json:"pid"`
}

func (o bgOutput) Text() string { return fmt.Sprintf("Started job %s (pid %d).", o.Name, o.PID) }

func bgTool(ctx context.Context, s *Service, in bgInput) (bgOutput, error) {
	res, err := wire.StartJob.Call(ctx, s.Sandbox(in.Sandbox, sandbox.Always), wire.JobRequest{
		Command: wire.Command{Script: in.Command, Workdir: in.Workdir, User: in.User},
		Name:    in.Name, TTY: in.TTY, Restart: in.Restart,
	})
	return bgOutput{Name: short(res.Name), PID: res.PID}, err
}

type jobOutput struct {
	Output   string `json:"output"`
	Running  bool   `json:"running"`
	ExitCode *int   `json:"exit_code"`
}

func (o jobOutput) Text() string {
	switch {
	case o.Running:
		return withLine(o.Output, "[running]")
	case o.ExitCode == nil:
		return withLine(o.Output, "[ended when its sandbox stopped]")
	default:
		return withLine(o.Output, fmt.Sprintf("[ended with exit code %d]", *o.ExitCode))
	}
}

func (s *Service) showJob(ctx context.Context, res wire.JobResult) jobOutput {
	out := jobOutput{Output: s.ShowPart(ctx, res.Output), Running: res.Running, ExitCode: res.ExitCode}
	if res.ExitCode != nil {
		advise(ctx, *res.ExitCode, out.Output)
	}
	return out
}

type logsInput struct {
	Name  string  `arg:"name"`
	Tail  int     `arg:"tail" default:"50" about:"Last lines; 0 is all"`
	Wait  seconds `arg:"wait" default:"" about:"Seconds to wait for the job's end, or for until"`
	Until string  `arg:"until" default:"" about:"Regular expression to wait for"`
	Target
}

func logsTool(ctx context.Context, s *Service, in logsInput) (out jobOutput, err error) {
	box := s.Sandbox(in.Sandbox, sandbox.IfExists)
	t, err := s.tasks.find(in.Name)
	if t == nil && err == nil {
		err = box.Ready(ctx)
	}
	if err != nil {
		return out, err
	}
	req := wire.LogsRequest{Name: in.Name, Tail: in.Tail, Until: in.Until, MaxOutput: s.Config.MaxOutput, Wait: s.timeLeft(ctx)}
	if in.Wait > 0 || in.Until == "" {
		req.Wait = min(req.Wait, in.Wait.duration())
	}
	var res wire.JobResult
	if t != nil {
		res, err = t.logs(ctx, req)
	} else {
		res, err = wire.Logs.Call(ctx, box, req)
	}
	return s.showJob(ctx, res), err
}

type sendInput struct {
	Name  string `arg:"name"`
	Input string `arg:"input" default:"" about:"Sent as it is: end a line with a newline"`
	EOF   bool   `arg:"eof" default:"" about:"Then end the input"`
	Target
}

func sendTool(ctx context.Context, s *Service, in sendInput) (jobOutput, error) {
	res, err := wire.Send.Call(ctx, s.Sandbox(in.Sandbox, sandbox.IfExists),
		wire.SendRequest{Name: in.Name, Input: []byte(in.Input), EOF: in.EOF, Wait: s.timeLeft(ctx), MaxOutput: s.Config.MaxOutput})
	return s.showJob(ctx, res), err
}

type killInput struct {
	Name   string `arg:"name"`
	Signal string `arg:"signal" default:"TERM"`
	Target
}

func killTool(ctx context.Context, s *Service, in killInput) (jobOutput, error) {
	t, err := s.tasks.find(in.Name)
	if err != nil {
		return jobOutput{}, err
	}
	if t != nil {
		return s.showJob(ctx, t.kill(ctx)), nil
	}
	res, err := wire.Kill.Call(ctx, s.Sandbox(in.Sandbox, sandbox.IfExists), wire.KillRequest{Name: in.Name, Signal: in.Signal, Wait: s.timeLeft(ctx)})
	return s.showJob(ctx, res), err
}
