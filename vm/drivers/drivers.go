// Package drivers names the drivers, and picks one for an isolation on this host.
package drivers

import (
	"context"
	"fmt"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
	"sandbox-mcp/vm/process"
)

// Name is a driver's name, as stored and as shown.
type Name string

// The drivers.
const (
	QEMU      Name = "qemu"
	VZ        Name = "vz"
	Container Name = "container"
	Docker    Name = "docker"
	Process   Name = "process"
	// Unconfined is the process driver with no confinement. It has a name of
	// its own, because a sandbox's record holds its driver alone.
	Unconfined Name = "none"
)

// Isolation is the kind of boundary that the driver gives.
func (n Name) Isolation() config.Isolation {
	if n == QEMU || n == VZ {
		return config.VM
	}
	return config.Isolation(n)
}

// Native reports whether the driver runs the host's own programs among the host's own files.
func (n Name) Native() bool { return n == Process || n == Unconfined }

// DefaultImage is what the driver runs when no image is named.
func (n Name) DefaultImage() string {
	if n == Container || n.Native() {
		return vm.HostImage
	}
	return "python:3.13-trixie"
}

// Options is the settings that drivers take.
type Options struct {
	CacheDir      string
	StateDir      string
	KernelPackage string
	Toolchains    []string
	Private       []string // our own files, which no sandbox may read
}

// Open returns the named driver. It checks nothing of the host.
func (o Options) Open(name Name) (vm.Driver, error) {
	if name.Native() {
		return &process.Driver{Unconfined: name == Unconfined, Toolchains: o.Toolchains, Private: o.Private}, nil
	}
	agent, err := agentbin.Find(o.CacheDir)
	if err != nil {
		return nil, err
	}
	if name == Docker {
		return o.openDocker(agent)
	}
	if driver := o.open(name, board.Software{Agent: agent, CacheDir: o.CacheDir, KernelPackage: o.KernelPackage}); driver != nil {
		return driver, nil
	}
	return nil, fmt.Errorf(`the %s driver is %w; set isolation = "auto"`, name, vm.ErrUnavailable)
}

// Choose returns the driver for an isolation. For Auto that may mean fetching
// the kernel and booting it, and a failure there is no reason to step down.
func (o Options) Choose(ctx context.Context, isolation config.Isolation) (Name, error) {
	switch isolation {
	case config.VM:
		return hypervisor, nil
	case config.Container, config.Docker, config.Process, config.None:
		return Name(isolation), nil
	default:
		return o.auto(ctx)
	}
}
