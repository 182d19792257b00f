package tools

import (
	"context"
	"path"

	"sandbox-mcp/internal/inside"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
)

// shellPath returns a guest path as a word of a script that runs in /workspace,
// which under isolations process and none has another name.
func shellPath(guestPath string) string {
	abs := path.Clean(wire.Abs(guestPath))
	if !inside.Folder(abs, wire.Workspace) {
		return shell.Quote(abs)
	}
	return `"$PWD"` + shell.Quote(abs[len(wire.Workspace):])
}

// installCommand runs script as root or, where the system is the host's, has it install into the sandbox's home.
func (s *Service) installCommand(ctx context.Context, in installInput, script string) (wire.Command, error) {
	native, err := s.IsNative(ctx, in.Sandbox)
	switch {
	case err != nil || !native:
		return wire.Command{Script: script, User: "root"}, err
	case in.Manager != "pip" && in.Manager != "npm":
		return wire.Command{}, wire.NotNative(`install system packages, only those of manager "pip" or "npm"`)
	}
	const intoHome = `__sb_modules=$HOME/.node_modules; [ -n "$VIRTUAL_ENV" ] || export PIP_USER=1`
	return wire.Command{Script: "(" + intoHome + "\n" + script + "\n)"}, nil
}
