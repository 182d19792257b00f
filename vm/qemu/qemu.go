//go:build linux

// Package qemu runs sandboxes as QEMU virtual machines, on KVM where a guest
// really boots on it and emulated otherwise. The agent is reached over
// virtio-serial, because any local user can dial vhost-vsock.
package qemu

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
)

// Driver implements vm.Driver.
type Driver struct {
	Software board.Software

	probePatience time.Duration // tests on slow processors raise it
}

func (d *Driver) program() (string, error) {
	name, debian := "qemu-system-x86_64", "qemu-system-x86"
	if d.Software.Agent.Arch == "arm64" {
		name, debian = "qemu-system-aarch64", "qemu-system-arm"
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("virtual machines are %w: %s is not on PATH; install QEMU (on Debian or Ubuntu: sudo apt install %s)",
			vm.ErrUnavailable, name, debian)
	}
	return path, nil
}

// Installed says how to get QEMU, if it is missing.
func (d *Driver) Installed() error {
	_, err := d.program()
	return err
}

// MayAccelerate reports, without fetching or booting anything, whether Prepare could find KVM working.
func (d *Driver) MayAccelerate() bool {
	const readWrite = 6
	_, err := d.program()
	return err == nil && d.Software.Agent.Arch == runtime.GOARCH && syscall.Access("/dev/kvm", readWrite) == nil
}

// Prepare implements vm.Driver.
func (d *Driver) Prepare(ctx context.Context) (info vm.Info, err error) {
	program, err := d.program()
	if err != nil {
		return info, err
	}
	if _, err := d.Software.Kernel(ctx); err != nil {
		return info, err
	}
	if d.MayAccelerate() {
		if info.Accelerated, err = d.kvmWorks(ctx, program); err != nil {
			return info, err
		}
	}
	if !info.Accelerated {
		info.Caveats = []string{"KVM is not usable here, so the VM is emulated: slow, and not a boundary that QEMU's makers vouch for"}
	}
	return info, nil
}

// Start implements vm.Driver. The machine is a vm.Saver.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	info, err := d.Prepare(ctx)
	if err != nil {
		return nil, err
	}
	return d.start(ctx, spec, d.model(info.Accelerated))
}

func (d *Driver) model(kvm bool) model { return model{arch: d.Software.Agent.Arch, kvm: kvm} }

func (d *Driver) start(ctx context.Context, spec vm.Spec, m model) (vm.Machine, error) {
	program, err := d.program()
	if err != nil {
		return nil, err
	}
	b, err := board.Assemble(ctx, d.Software, m.platform(), spec)
	if err != nil {
		return nil, err
	}
	machine := &machine{model: m, size: b.Memory}
	if err := machine.launch(program, slices.Concat(m.arguments(b), m.bootArguments(b)), spec.Lock, b.Volumes(), nil); err != nil {
		return nil, err
	}
	return machine, nil
}
