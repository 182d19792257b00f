//go:build linux

package boot

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/layer"
	"sandbox-mcp/internal/wire"
)

// System is the layers of this process's root, for packing. It has no Uppers
// until Enter has mounted an image.
var System layer.System

// holdImage starts System.
func (r *root) holdImage(volume string) {
	System = layer.System{
		Image: r.hold(volume + "/" + wire.ImageRoot), Uppers: map[string]int{},
		Omit:   []string{"/etc/hostname", "/etc/resolv.conf", "/etc/apt/apt.conf.d/zz-sandbox-mcp", "/usr/local/bin/" + wire.ControlProgram, wire.ControlSocket},
		Made:   map[string]bool{},
		Shared: map[string]func([]byte) []byte{"/etc/hosts": withoutOwnHosts},
	}
	for _, path := range System.Omit {
		claim(filepath.Dir(path))
	}
	if !r.bare {
		claim("/tmp")
	}
}

func (r *root) holdUpper(path, upper string) { System.Uppers[path] = r.hold(upper) }

// hold opens a folder as a mount of its own, from which ".." leads nowhere.
func (r *root) hold(dir string) (fd int) {
	if r.err != nil {
		return -1
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		r.err = fmt.Errorf("hold a layer open: %w", err)
	}
	return fd
}

// claim records that a folder, and those above it, may be there only for the agent's sake.
func claim(path string) {
	for ; System.Made != nil && len(path) > 1; path = filepath.Dir(path) {
		System.Made[path] = true
	}
}
