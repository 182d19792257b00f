package guestagent

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/guestagent/layer"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
	"sandbox-mcp/shell/proc"
)

// builder does the steps of a build, which come one at a time.
type builder struct {
	*agent
	mark layer.Mark
}

func (b *builder) addRoutes(m *wire.Mux) {
	wire.BuildMark.Handle(m, b.setMark)
	wire.BuildPack.Handle(m, b.packStep)
	wire.BuildRun.Handle(m, b.runStep)
	wire.BuildCopy.Handle(m, copyStep)
	wire.BuildRead.Handle(m, func(_ context.Context, patterns []string, s *wire.Stream) (none wire.None, err error) {
		if err = s.Accept(); err == nil {
			err = layer.Read(s, patterns, []string{"/proc", "/sys", "/dev", boot.ScratchDir})
		}
		return none, err
	})
}

func (b *builder) setMark(context.Context, wire.None) (none wire.None, err error) {
	if err = boot.SetName("build"); err == nil {
		b.mark, err = packSystem(nil, nil)
	}
	return none, err
}

func (b *builder) packStep(_ context.Context, _ wire.None, s *wire.Stream) (none wire.None, err error) {
	if err = s.Accept(); err == nil {
		b.mark, err = packSystem(s, b.mark)
	}
	return none, err
}

func (b *builder) runStep(_ context.Context, cmd wire.BuildCommand, s *wire.Stream) (int, error) {
	spec, err := b.stepSpec(cmd)
	if err != nil {
		return 0, err
	}
	if err := s.Accept(); err != nil {
		return 0, err
	}
	c, err := b.spawnPiped(spec, s, nil)
	if err != nil {
		return 0, fmt.Errorf("start %s: %w", spec.Args[0], err)
	}
	c.stdin.Close()
	status := c.wait() // a caller that hangs up stops the machine
	c.Tag.Kill()
	for _, pipe := range c.pipes {
		pipe.Finish()
	}
	return status, nil
}

// stepSpec gives a command the network's variables and the Containerfile's, but not the comforts of a sandbox's shell.
func (b *builder) stepSpec(cmd wire.BuildCommand) (spec proc.Spec, err error) {
	user, err := proc.LookupUser(cmd.User)
	if err != nil {
		return spec, err
	}
	env := maps.Clone(b.base.Env)
	for name := range baseState(user, nil).Env {
		delete(env, name)
	}
	env["HOME"] = user.Home
	for _, variable := range cmd.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	if cmd.Script != "" {
		cmd.Args = []string{boot.ScratchDir + "/step"}
		if err := os.WriteFile(cmd.Args[0], []byte(cmd.Script), 0o755); err != nil {
			return spec, err
		}
	}
	if err := os.MkdirAll(cmd.Dir, 0o755); err != nil {
		return spec, err
	}
	spec = proc.Spec{Path: cmd.Args[0], Args: cmd.Args, Dir: cmd.Dir, Env: shell.State{Dir: cmd.Dir, Env: env}.Environ(), User: user}
	if !strings.Contains(spec.Path, "/") {
		if spec.Path = proc.LookPath(spec.Path, env["PATH"]); spec.Path == "" {
			return spec, fmt.Errorf("the image has no program %.80q in its PATH", cmd.Args[0])
		}
	} else if _, err := os.Stat(spec.Path); err != nil && spec.Path[0] == '/' {
		return spec, fmt.Errorf("the image has no program %.80q", spec.Path)
	}
	return spec, nil
}

func copyStep(_ context.Context, target wire.CopyTarget, s *wire.Stream) (none wire.None, _ error) {
	var owner *tree.Owner
	if target.Owner != "" {
		user, err := proc.LookupUser(target.Owner)
		if err != nil {
			return none, err
		}
		owner = &tree.Owner{UID: user.UID, GID: user.GID}
		if id, err := strconv.Atoi(target.Owner); err == nil { // a number alone is the group's too
			owner.GID = id
		}
	}
	if err := s.Accept(); err != nil {
		return none, err
	}
	written, err := layer.Copy(s, target.Path, owner, target.Mode)
	maps.DeleteFunc(boot.System.Made, func(path string, _ bool) bool { return written[path] }) // now they have been asked for
	return none, err
}
