// Package vm is the seam between sandboxes and what isolates them. A Driver
// only starts a machine and hands back a byte stream; Boot turns that into a
// Guest, and all else is written once, above the stream. Each driver has a
// folder here, and passes the suite in vmtest.
package vm

import (
	"context"
	"errors"
	"io"
	"os"

	"sandbox-mcp/internal/wire"
)

// ErrUnavailable is wrapped by Prepare when this host cannot run the driver at
// all, as opposed to a failure that may pass, such as a download's.
var ErrUnavailable = errors.New("not available on this host")

// Driver starts machines. It is safe for concurrent use.
type Driver interface {
	// Prepare checks the host and fetches what machines need. It may take long
	// the first time, reports progress through ctx, and is quick afterwards.
	Prepare(ctx context.Context) (Info, error)
	// Start makes the volumes that are missing from spec.Dir and starts a
	// machine, without waiting for it to boot. The machine outlives ctx but not
	// this process.
	Start(ctx context.Context, spec Spec) (Machine, error)
}

// Info says what a driver's machines are like on this host.
type Info struct {
	Accelerated bool     // commands run on the processor, not in an emulator
	Caveats     []string // protections or features that are not applied
	Limits      Limits   // a VM's are HardwareLimits, and its driver leaves this out
}

// Spec describes a machine.
type Spec struct {
	// Dir holds the volumes SystemVolume and DataVolume, each a file or a folder.
	Dir string
	// Image is the Dir of the machine that unpacked the image. If it is empty,
	// this is such a machine.
	Image          string
	CPUs           int
	Memory, Disk   int64 // bytes, in whole MiB
	Virtualization bool
	Cold           bool // neither use a template nor leave one
	// MaxProcesses is the setup's, which Boot copies here.
	MaxProcesses int `json:"-"`
	// Lock is for the machine's process to hold, so that no two use the same volumes.
	Lock *os.File `json:"-"`
}

// The names of a machine's volumes in its Dir.
const (
	SystemVolume = "system"
	DataVolume   = "data"
)

// Machine is a started VM or container.
type Machine interface {
	// Connect returns the stream to the agent, waiting for it if need be. Call it once.
	Connect(ctx context.Context) (io.ReadWriteCloser, error)
	// Volumes says how the agent finds the volumes.
	Volumes() wire.Volumes
	// Console returns the end of what the machine has printed.
	Console() string
	// Stop cuts the power and waits until the machine has gone. It may be repeated.
	Stop()
}

// Pauser is a Machine whose processors can be stopped. Both calls block. The
// guest's clock falls behind meanwhile, so follow Resume with wire.SetClock.
type Pauser interface {
	Pause() error
	Resume() error
}

// HostImage is the name of the image that shows the host's own system folders.
const HostImage = "host"

// HostImager is a Driver that has HostImage.
type HostImager interface {
	// HostImage returns it as a Spec.Image, building what it needs the first time.
	HostImage(ctx context.Context) (string, error)
	// HostEnv returns its variables.
	HostEnv() []string
}

// ImageLoser is a Driver that keeps unpacked images where they can be lost, as on another machine.
type ImageLoser interface {
	// Lost reports whether a Spec.Image is known to need unpacking again.
	Lost(ctx context.Context, image string) bool
}
