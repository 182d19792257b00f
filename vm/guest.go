package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
)

const (
	bootPatience     = 3 * time.Minute
	shutdownPatience = 30 * time.Second
)

// Guest is a machine whose agent is ready for calls.
type Guest struct {
	*wire.Link
	Machine Machine

	suspension suspension
}

// LockFile is held for as long as a machine uses the volumes in dir.
func LockFile(dir string) string { return filepath.Join(dir, "machine.lock") }

// Boot starts a machine, once any earlier one on the same volumes has gone, and
// sets it up. Where the driver can, it starts from a template, or leaves one.
func Boot(ctx context.Context, driver Driver, spec Spec, setup wire.SetupRequest) (*Guest, error) {
	spec.MaxProcesses = setup.MaxProcesses
	return withVolumes(ctx, spec, func(ctx context.Context, spec Spec) (*Guest, error) {
		if restorer, ok := driver.(Restorer); ok && !spec.Cold {
			return bootFromTemplates(ctx, restorer, spec, setup)
		}
		g, err := bootCold(ctx, driver, spec)
		if err != nil {
			return nil, err
		}
		return g.setUp(ctx, setup)
	})
}

// withVolumes gives start the volumes' lock, and a limit on its time.
func withVolumes(ctx context.Context, spec Spec, start func(context.Context, Spec) (*Guest, error)) (_ *Guest, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, bootPatience, fmt.Errorf("no answer within %v", bootPatience))
	defer cancel()
	if spec.Lock, err = hostfs.Lock(ctx, LockFile(spec.Dir)); err != nil {
		return nil, err
	}
	defer spec.Lock.Close()
	return start(ctx, spec)
}

func bootCold(ctx context.Context, driver Driver, spec Spec) (*Guest, error) {
	machine, err := driver.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	return connect(ctx, machine)
}

func connect(ctx context.Context, machine Machine) (_ *Guest, err error) {
	g := &Guest{Machine: machine}
	g.Link, err = Link(ctx, machine)
	return g.unless(err)
}

func (g *Guest) setUp(ctx context.Context, setup wire.SetupRequest) (*Guest, error) {
	setup.Volumes, setup.Now = g.Machine.Volumes(), time.Now()
	_, err := wire.Setup.Call(ctx, g, setup)
	return g.unless(err)
}

// unless returns g, or kills it if a step of its start has failed.
func (g *Guest) unless(err error) (*Guest, error) {
	if err != nil {
		g.Kill()
		return nil, g.Explain(err)
	}
	return g, nil
}

// Rehearse does what a first call will, so that the shell is running, and an
// emulator has translated the code. That call reports any failure.
func (g *Guest) Rehearse(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	names := []string{"S"} // no sandbox has capitals in its name, or a shorter one
	if _, ok := g.Machine.(Saver); ok {
		names = []string{"Spare", "S"} // a change of name takes other code
	}
	for _, name := range names {
		_, _ = wire.Adopt.Call(ctx, g, wire.AdoptRequest{Name: name})
		_, _ = wire.Exec.Call(ctx, g, wire.ExecRequest{Command: wire.Command{Script: "echo"}, Yield: time.Minute, MaxOutput: 1})
	}
}

// Link waits for the machine's agent.
func Link(ctx context.Context, machine Machine) (*wire.Link, error) {
	stream, err := machine.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return wire.HostLink(ctx, stream)
}

// Explain adds the machine's last words to err.
func (g *Guest) Explain(err error) error {
	// The kernel panics when the agent exits, and its stack trace would crowd out the agent's reason.
	console, _, _ := strings.Cut(g.Machine.Console(), "Attempted to kill init!")
	console, _ = clip.Clean(clip.LastLines([]byte(console), 15))
	if console = strings.TrimSpace(console); console == "" {
		return err
	}
	return fmt.Errorf("%w; its console ends with:\n%s", err, console)
}

// Shutdown lets the guest write out its disks, then stops the machine whatever it answers.
func (g *Guest) Shutdown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, shutdownPatience)
	defer cancel()
	defer g.Kill()
	g.endSuspension(ctx)
	_, err := wire.Shutdown.Call(ctx, g, wire.None{})
	return err
}

// Kill stops the machine at once.
func (g *Guest) Kill() {
	g.Machine.Stop()
	if g.Link != nil {
		g.Close()
	}
}

// Layer opens one of an image's layers as an uncompressed tar.
type Layer func() (io.ReadCloser, error)

// Unpack makes dir into a Spec.Image. A fresh machine does it, and runs none of the image's code.
func Unpack(ctx context.Context, driver Driver, dir string, layers []Layer) error {
	const memory, disk = 512 << 20, 128 << 30 // sparse
	g, err := Boot(ctx, driver, Spec{Dir: dir, CPUs: 1, Memory: memory, Disk: disk}, wire.SetupRequest{})
	if err != nil {
		return err
	}
	defer g.Kill()
	defer context.AfterFunc(ctx, g.Kill)()
	for i, layer := range layers {
		if err := g.sendLayer(ctx, layer); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return fmt.Errorf("layer %d of %d: %w", i+1, len(layers), err)
		}
	}
	if err := g.Shutdown(ctx); err != nil {
		return g.Explain(err)
	}
	return errors.Join(hostfs.RemoveAll(filepath.Join(dir, SystemVolume)), os.Remove(LockFile(dir)))
}

func (g *Guest) sendLayer(ctx context.Context, open Layer) error {
	layer, err := open()
	if err != nil {
		return err
	}
	defer layer.Close()
	return wire.Unpack.Send(ctx, g, wire.None{}, layer)
}
