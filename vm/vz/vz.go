// Package vz runs sandboxes as virtual machines on macOS's
// Virtualization.framework. Only the files for darwin need a Mac, and they only
// translate; what is decided is in package board and in the portable files here.
package vz

import (
	"context"
	"fmt"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
)

// platform is what a Mac gives a guest: virtio over PCI, no UART, and vsock. A
// panic halts, because the framework does not report a reboot.
var platform = board.Platform{
	Console:    "hvc0",
	Modules:    []string{"virtio_pci", "virtio_console", "vmw_vsock_virtio_transport"},
	Parameters: []string{"panic=0", wire.VsockParameter},
}

// systemVersionFile changes with an update of macOS, which can void a saved machine.
const systemVersionFile = "/System/Library/CoreServices/SystemVersion.plist"

// Driver implements vm.Driver. The process that calls Start needs the entitlement; see Signer.
type Driver struct {
	Software board.Software
}

// Prepare implements vm.Driver.
func (d *Driver) Prepare(ctx context.Context) (vm.Info, error) {
	if err := checkHost(); err != nil {
		return vm.Info{}, fmt.Errorf("virtual machines are %w: %w", vm.ErrUnavailable, err)
	}
	_, err := d.Software.Kernel(ctx)
	return vm.Info{Accelerated: true}, err
}

// Start implements vm.Driver. The machine is a vm.Pauser.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	if _, err := d.Prepare(ctx); err != nil {
		return nil, err
	}
	b, err := board.Assemble(ctx, d.Software, platform, spec)
	if err != nil {
		return nil, err
	}
	l := launch{board: b, lock: spec.Lock, build: newHardware}
	var m *machine
	if canSave && !spec.Cold {
		m, err = l.throughTemplate(ctx, b.TemplateKey(d.Software, spec).With("vz", systemVersionFile))
	} else {
		m, err = l.start(ctx, "", "")
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}
