package tools

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/shell"
)

// Exit statuses with a meaning of their own.
const (
	statusTimedOut = 124
	statusNotFound = 127
	statusKilled   = 128 + 9
)

func commandTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "exec", Effect: Destroys, Description: "Run a shell command in an isolated Linux sandbox. " +
			"The directory and exported variables carry over between calls. A slow command goes on as a job; use bg for servers."}, execTool),
		Declare(Tool{Name: "python", Effect: Destroys,
			Description: "Run Python code in a fresh interpreter in the sandbox, with no shell quoting."}, pythonTool),
		Declare(Tool{Name: "env", Effect: Destroys, Idempotent: true,
			Description: "List, set or unset the variables that every later command and job gets."}, envTool),
	}
}

type execInput struct {
	Command string  `arg:"command"`
	Timeout seconds `arg:"timeout" default:"" about:"Seconds until it is killed; none by default"`
	Workdir string  `arg:"workdir" default:"" about:"For this call only"`
	Stdin   string  `arg:"stdin" default:""`
	User    string  `arg:"user" default:""`
	Target
}

// ExecReply is what exec returns.
type ExecReply struct {
	Stdout     string  `json:"stdout"`
	Stderr     string  `json:"stderr"`
	ExitCode   *int    `json:"exit_code"` // nil while it goes on as Job
	DurationMS float64 `json:"duration_ms"`
	Cwd        string  `json:"cwd"`
	TimedOut   bool    `json:"timed_out"`
	Job        string  `json:"job"`
}

// Text implements Reply.
func (o ExecReply) Text() string {
	text := o.Stdout
	if o.Stderr != "" {
		text = withLine(text, "[stderr]\n"+o.Stderr)
	}
	switch {
	case o.TimedOut && o.ExitCode != nil:
		return withLine(text, fmt.Sprintf("[timed out and was killed; exit code %d]", *o.ExitCode))
	case o.ExitCode != nil && (*o.ExitCode != 0 || text == ""):
		return withLine(text, fmt.Sprintf("[exit code %d]", *o.ExitCode))
	default:
		return text
	}
}

func execTool(ctx context.Context, s *Service, in execInput) (ExecReply, error) {
	return s.exec(ctx, in.Sandbox, keeper.ExecRequest{ExecRequest: wire.ExecRequest{
		Command: wire.Command{Script: in.Command, Workdir: in.Workdir, User: in.User},
		Stdin:   []byte(in.Stdin), Timeout: in.Timeout.duration(),
	}})
}

type pythonInput struct {
	Code    string  `arg:"code"`
	Timeout seconds `arg:"timeout" default:"" about:"Seconds until it is killed; none by default"`
	Target
}

// runPython runs the file on stdin under its real name, which tracebacks and
// multiprocessing need, with the working directory on the module path.
const runPython = "__sb_file=" + shell.StdinFile + ` python3 -c '__file__ = __import__("os").environ.pop("__sb_file")
exec(compile(open(0, "rb", closefd=False).read(), __file__, "exec"))'`

func pythonTool(ctx context.Context, s *Service, in pythonInput) (ExecReply, error) {
	return s.exec(ctx, in.Sandbox, keeper.ExecRequest{Label: "python: " + in.Code, ExecRequest: wire.ExecRequest{
		Command: wire.Command{Script: runPython}, Stdin: []byte(in.Code), Timeout: in.Timeout.duration(),
	}})
}

func (s *Service) exec(ctx context.Context, name string, req keeper.ExecRequest) (out ExecReply, err error) {
	box := s.Sandbox(name, sandbox.Always)
	if err := box.Ready(ctx); err != nil { // a boot comes out of the time left
		return out, err
	}
	req.Yield, req.MaxOutput = s.timeLeft(ctx), s.Config.MaxOutput
	res, err := keeper.Exec.Call(ctx, box, req)
	if err != nil {
		return out, err
	}
	if out = s.ShowExec(ctx, res); out.Job == "" {
		advise(ctx, res.ExitCode, out.Stderr+out.Stdout)
	}
	return out, nil
}

// ShowExec shapes a command's outcome.
func (s *Service) ShowExec(ctx context.Context, res wire.ExecResult) ExecReply {
	show := s.show
	if res.Job != "" || res.TimedOut {
		show = s.ShowPart
	}
	out := ExecReply{
		Stdout: show(ctx, res.Stdout), Stderr: show(ctx, res.Stderr), Cwd: short(res.Cwd),
		DurationMS: Milliseconds(res.Duration), TimedOut: res.TimedOut, Job: short(res.Job),
	}
	if out.Job != "" {
		notes.Addf(ctx, "%s", followJob(out.Job))
		return out
	}
	out.ExitCode = &res.ExitCode
	return out
}

// Milliseconds is a duration as results give it.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// advise points a failed command to the tool that helps.
func advise(ctx context.Context, status int, output string) {
	switch {
	case status == 0:
	case status == statusNotFound && (strings.Contains(output, "sandbox-ctl: command not found") || strings.Contains(output, "sandbox-ctl: not found")):
		notes.Addf(ctx, "Only a sandbox that may spawn has sandbox-ctl, with inject_ctl on and isolation vm, container or docker. `spawn` and `run` work without it.")
	case status == statusNotFound && strings.Contains(output, "not found"):
		notes.Addf(ctx, "A command was not found. If its name is right, `install` the package that has it.")
	case status != statusKilled && couldNotFork(output):
		notes.Addf(ctx, "The command was refused a process or a thread. Run fewer at once, or have a person raise max_processes.")
	case couldNotSwitchUser(output):
		notes.Addf(ctx, "A program could not switch to another user. Run it as that user with `exec`'s argument `user` instead.")
	case strings.Contains(output, "No space left on device"):
		notes.Addf(ctx, "The sandbox's disk is full. Delete something, or `reset` to drop what was installed.")
	case strings.Contains(output, "MemoryError") || strings.Contains(output, "Cannot allocate memory") || strings.Contains(output, "out of memory"):
		notes.Addf(ctx, "The command ran out of memory. Call `create` with a larger `memory`; files are kept.")
	}
}

// couldNotSwitchUser knows the words of su, runuser, setpriv, sudo and Debian's PostgreSQL scripts, where one id is mapped.
func couldNotSwitchUser(output string) bool {
	return slices.ContainsFunc([]string{"cannot set group id", "cannot set user id", "setresuid", "Could not change user id"},
		func(words string) bool { return strings.Contains(output, words) })
}

type envInput struct {
	Action string `arg:"action" default:"list" enum:"list,set,unset"`
	Key    string `arg:"key" default:""`
	Value  string `arg:"value" default:""`
	Target
}

type envOutput struct {
	Variables map[string]string `json:"variables"`
}

func (o envOutput) Text() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(o.Variables)) {
		fmt.Fprintf(&text, "%s=%s\n", name, o.Variables[name])
	}
	return text.String()
}

func envTool(ctx context.Context, s *Service, in envInput) (envOutput, error) {
	var req wire.EnvRequest
	need := sandbox.Always
	switch {
	case in.Action == "list" && in.Value != "":
		return envOutput{}, errors.New(`env: a value was given, but the action is "list"; to set it, pass action="set"`)
	case in.Action == "list":
		need = sandbox.IfExists
	case in.Key == "":
		return envOutput{}, fmt.Errorf("env: %s needs `key`", in.Action)
	case in.Action == "set":
		req.Set = map[string]string{in.Key: in.Value}
	default:
		req.Unset = []string{in.Key}
	}
	variables, err := wire.Env.Call(ctx, s.Sandbox(in.Sandbox, need), req)
	room := s.Config.MaxOutput
	for _, name := range slices.SortedFunc(maps.Keys(variables), func(a, b string) int { return len(variables[a]) - len(variables[b]) }) {
		if room -= len(name) + len(variables[name]); room < 0 {
			delete(variables, name)
			notes.Addf(ctx, "%s is too long to list; print it with `exec`.", short(name))
		}
	}
	return envOutput{variables}, err
}
