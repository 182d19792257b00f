package control

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/spawn"
)

// maxOutput bounds the output of a command, both channels together.
const maxOutput = 1 << 20

// Parent is what one sandbox can do with its own children. To it no other sandbox exists.
type Parent interface {
	Name() string
	Spawn(ctx context.Context, req spawn.Request) (wire.ControlChild, error)
	List(ctx context.Context) ([]wire.ControlChild, error)
	Destroy(ctx context.Context, name string) (wire.ControlChild, error)
	Exec(ctx context.Context, name string, command wire.ExecRequest) (wire.ExecResult, error)
	// Run is Exec in a child that lasts for that command.
	Run(ctx context.Context, req spawn.Request, command wire.ExecRequest) (wire.ExecResult, error)
}

func dispatch(ctx context.Context, parent Parent, req wire.ControlRequest) (json.RawMessage, error) {
	params := req.Params
	child, err := spawn.ParseRequest(params.Name, params.Image, params.CPUs, params.Memory)
	if err != nil {
		return nil, err
	}
	switch req.Method {
	case "ping":
		return encode(wire.ControlPong{OK: true, Parent: parent.Name()}, nil)
	case "spawn":
		return encode(parent.Spawn(ctx, child))
	case "list":
		children, err := parent.List(ctx)
		return encode(wire.ControlList{Children: append([]wire.ControlChild{}, children...)}, err)
	case "destroy":
		return encode(parent.Destroy(ctx, params.Name))
	case "exec":
		return encode(execute(ctx, params, func(ctx context.Context, command wire.ExecRequest) (wire.ExecResult, error) {
			return parent.Exec(ctx, params.Name, command)
		}))
	case "run":
		return encode(execute(ctx, params, func(ctx context.Context, command wire.ExecRequest) (wire.ExecResult, error) {
			return parent.Run(ctx, child, command)
		}))
	default:
		return nil, fmt.Errorf("unknown method %.80q; use ping, spawn, list, destroy, exec or run", req.Method)
	}
}

func encode[T any](result T, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

func execute(ctx context.Context, params wire.ControlParams, run func(context.Context, wire.ExecRequest) (wire.ExecResult, error)) (out wire.ControlOutput, err error) {
	const year = 365 * 24 * 3600
	if params.Command == "" || params.Timeout < 0 {
		return out, errors.New("exec and run need a command, and a timeout must not be negative")
	}
	command := wire.ExecRequest{
		Command: wire.Command{Script: params.Command, Workdir: params.Workdir}, Stdin: []byte(params.Stdin),
		Timeout: time.Duration(min(params.Timeout, year) * float64(time.Second)), MaxOutput: maxOutput,
	}
	if params.Base64 {
		if command.Stdin, err = base64.StdEncoding.DecodeString(params.Stdin); err != nil {
			return out, fmt.Errorf("stdin is not base64: %w", err)
		}
	}
	ctx, advice := notes.Collect(ctx)
	res, err := run(ctx, command)
	show := func(output clip.Output) string {
		whole := output.Omitted == 0 && len(output.Tail) == 0 && len(output.Head) <= maxOutput
		out.Truncated = out.Truncated || !whole
		if params.Base64 && whole {
			return base64.StdEncoding.EncodeToString(output.Head)
		}
		text, _ := output.Text(maxOutput)
		if params.Base64 {
			return base64.StdEncoding.EncodeToString([]byte(text))
		}
		return text
	}
	out.Stdout, out.Stderr = show(res.Stdout), show(res.Stderr)
	if out.Truncated {
		notes.Addf(ctx, "The output was over the limit of %v, and its middle is left out.", config.Size(maxOutput))
	}
	out.ExitCode, out.TimedOut, out.Notes = res.ExitCode, res.TimedOut, advice.Take()
	return out, err
}
