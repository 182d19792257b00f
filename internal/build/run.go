package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/containerfile"
	"sandbox-mcp/internal/wire"
)

// What is kept of a command's output, to explain its failure.
const tailSize, tailLines = 8 << 10, 40

func (s *stage) run(ctx context.Context, in containerfile.Instruction) error {
	cmd := wire.BuildCommand{Dir: cmp.Or(s.config.WorkingDir, "/"), User: s.config.User}
	variables := s.variables()
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		cmd.Env = append(cmd.Env, name+"="+variables[name])
	}
	script := s.script(in)
	if cmd.Args = s.command(in.List, script); len(cmd.Args) == 0 {
		return errors.New("the list names no program")
	}
	if in.Heredocs != nil && strings.HasPrefix(script, "#!") {
		cmd.Args, cmd.Script = nil, script
	}
	return s.step(ctx, in, inputs{Command: &cmd}, func(machine Machine, _ *inputs) error {
		tail := &clip.Ring{Size: tailSize}
		status, err := wire.BuildRun.Receive(ctx, machine, cmd, func(output io.Reader) error {
			_, err := io.Copy(io.MultiWriter(tail, s.Output), output)
			return err
		})
		if err != nil {
			return err
		}
		if s.Host.Ran(ctx, script, status); status == 0 {
			return nil
		}
		said, _ := clip.Clean(clip.LastLines(tail.Bytes(), tailLines))
		if said = strings.TrimSpace(said); said != "" {
			said = ", after printing:\n" + said
		}
		return fmt.Errorf("the command exited with status %d%s", status, said)
	})
}

// script returns a RUN's text for the shell. A heredoc that stands alone is the script itself.
func (s *stage) script(in containerfile.Instruction) string {
	if len(in.Heredocs) == 1 && len(s.File.Words(in)) == 1 {
		return in.Heredocs[0].Text()
	}
	script := in.Rest
	for _, h := range in.Heredocs {
		script += "\n" + h.Content + h.Name
	}
	return script
}

// absolute starts a path at WORKDIR.
func (s *stage) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.config.WorkingDir, name)
}

func (s *stage) workdir(ctx context.Context, in containerfile.Instruction) error {
	dir, err := s.expand(in.Rest)
	if err != nil {
		return err
	}
	s.config.WorkingDir = s.absolute(dir)
	target := wire.CopyTarget{Path: s.config.WorkingDir + "/", Owner: s.config.User}
	return s.step(ctx, in, inputs{Target: &target}, func(machine Machine, _ *inputs) error {
		return wire.BuildCopy.Send(ctx, machine, target, strings.NewReader(""))
	})
}
