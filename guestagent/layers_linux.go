package guestagent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/guestagent/layer"
	"sandbox-mcp/internal/wire"
)

func (a *agent) layerRoutes(m *wire.Mux) {
	wire.Unpack.Handle(m, a.unpack)
	wire.Pack.Handle(m, a.pack)
	(&builder{agent: a}).addRoutes(m)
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

// fillWorkspace gives an empty workspace what the image has in that folder, which it would otherwise hide.
func fillWorkspace() error {
	var below unix.Stat_t
	err := unix.Fstatat(boot.System.Image, wire.Workspace[1:], &below, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || below.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil
	}
	if entries, _ := os.ReadDir(wire.Workspace); len(entries) > 0 {
		return nil
	}
	owner, _ := os.Stat(wire.Workspace)
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(layer.PackFolder(w, boot.System.Image, wire.Workspace[1:])) }()
	if err := layer.Apply("/", r); err != nil {
		return fmt.Errorf("copy the image's %s: %w", wire.Workspace, err)
	}
	if owner != nil { // the folder itself stays the image's user's
		_ = os.Lchown(wire.Workspace, int(owner.Sys().(*syscall.Stat_t).Uid), int(owner.Sys().(*syscall.Stat_t).Gid))
	}
	return nil
}

func packSystem(w io.Writer, since layer.Mark) (layer.Mark, error) {
	system := boot.System
	system.Omit = append([]string{folders.spills}, system.Omit...)
	return system.Pack(w, since)
}
