//go:build linux

package guestagent

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/guestagent/layer"
	"sandbox-mcp/internal/wire"
)

func (a *agent) layerRoutes(m *wire.Mux) {
	wire.Unpack.Handle(m, a.unpack)
	wire.Pack.Handle(m, a.pack)
}

// unpack applies a layer to the root, which in a machine with no image is the image being made.
func (a *agent) unpack(_ context.Context, _ wire.None, s *wire.Stream) (wire.None, error) {
	if err := s.Accept(); err != nil {
		return wire.None{}, err
	}
	return wire.None{}, layer.Apply("/", s)
}

func (a *agent) pack(_ context.Context, req wire.PackRequest, s *wire.Stream) (none wire.Variables, err error) {
	if len(boot.System.Uppers) == 0 {
		return none, errors.New("this sandbox has no image, so its changes cannot be packed")
	}
	if err := s.Accept(); err != nil {
		return none, err
	}
	if req.Workspace {
		return none, layer.PackFolder(s, unix.AT_FDCWD, wire.Workspace[1:]) // the agent stays in the root
	}
	_, err = packSystem(s, nil)
	return a.variables(a.session.State()), err
}

func packSystem(w io.Writer, since layer.Mark) (layer.Mark, error) {
	system := boot.System
	system.Scratch = []string{folders.spills}
	return system.Pack(w, since)
}
