package drivers

import (
	"context"
	"os"

	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
	"sandbox-mcp/vm/container"
	"sandbox-mcp/vm/qemu"
)

const hypervisor = QEMU

// Program is the binary to run for a process that starts machines.
func (Options) Program(context.Context) (string, error) { return os.Executable() }

func (o Options) open(name Name, software board.Software) vm.Driver {
	switch name {
	case QEMU:
		return &qemu.Driver{Software: software}
	case Container:
		return &container.Driver{Agent: software.Agent, CacheDir: o.CacheDir, Toolchains: o.Toolchains}
	default:
		return nil
	}
}

func (o Options) auto(ctx context.Context) (Name, error) {
	driver, err := o.Open(QEMU)
	if err != nil {
		return "", err
	}
	if !driver.(*qemu.Driver).MayAccelerate() {
		return Container, nil
	}
	info, err := driver.Prepare(ctx)
	if err != nil || info.Accelerated {
		return QEMU, err
	}
	return Container, nil
}
