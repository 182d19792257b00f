package guestagent

import (
	"context"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

// spawnStreamed starts a command of the command line: on a person's terminal if it has a size, and else on pipes.
func (a *agent) spawnStreamed(spec proc.Spec, size *wire.WindowSize, stdout, stderr io.Writer) (*child, error) {
	if size == nil {
		return a.spawnPiped(spec, stdout, stderr)
	}
	// Two defaults keep programs from waiting for a person, but here a person is present.
	spec.Env = slices.DeleteFunc(spec.Env, func(variable string) bool {
		return variable == "PAGER=cat" || variable == "GIT_EDITOR=true" || setsTerminalType(variable)
	})
	// Not the host's own type, which an image may have no description of.
	spec.Env = append(spec.Env, "TERM=xterm-256color")
	return a.spawnOnTerminal(spec, *size, stdout)
}

func (a *agent) resize(_ context.Context, req wire.ResizeRequest) (none wire.None, _ error) {
	c := a.runs.get(req.ID)
	if c == nil {
		return none, nil
	}
	terminal, err := c.stdin.SyscallConn()
	if err != nil {
		return none, err
	}
	return none, terminal.Control(func(fd uintptr) {
		// A terminal takes any size, and a pipe has none.
		_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: req.Size.Rows, Col: req.Size.Columns})
	})
}
