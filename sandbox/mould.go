package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// Mould is a sandbox at one instant, from which any number of clones can be
// cast. They go by its name, so they have its network policy and its history,
// but they have no record and end with this process.
type Mould struct {
	*Project
	source  state.Sandbox
	machine keeper.Plan
	open    []io.Closer

	// What was read depends on the driver.
	scratch keeper.Dir          // a VM's disks, or the folders of a sandbox among the host's files
	origin  *keeper.Origin      // a VM's memory, if that could be saved
	layers  []*io.SectionReader // a container's changes
	shell   *wire.ShellState    // outside a VM
}

// mouldID stands in a shell's state for the id of each clone.
const mouldID = "id-of-the-clone"

// Mould reads a sandbox, which it creates if need be. Close the Mould after its last Cast.
func (p *Project) Mould(ctx context.Context, name string) (*Mould, error) {
	if _, err := keeper.CatchUp.Call(ctx, p.Sandbox(name, Always), wire.None{}); err != nil {
		return nil, err
	}
	hold, err := p.blobs.Hold(ctx)
	if err != nil {
		return nil, err
	}
	m := &Mould{Project: p, open: []io.Closer{hold}, scratch: keeper.Dir(p.path(scratchDir, newID()))}
	if err := m.read(ctx, name); err != nil {
		return nil, errors.Join(fmt.Errorf("clone %q: %w", name, err), m.Close())
	}
	return m, nil
}

// Close frees what was read.
func (m *Mould) Close() error {
	err := hostfs.RemoveAll(string(m.scratch))
	for _, held := range m.open {
		held.Close()
	}
	return err
}

func (m *Mould) read(ctx context.Context, name string) (err error) {
	if m.source, err = m.record(ctx, name); err != nil {
		return err
	}
	if err := refuseChild(m.source, "cloned"); err != nil {
		return err
	}
	if m.machine, _, err = m.plan(ctx, m.source); err != nil {
		return err
	}
	source := m.Sandbox(name, IfRunning)
	if m.machine.Driver.Isolation() == config.VM {
		return m.readMachine(ctx, source)
	}
	frozen, err := wire.Freeze.Open(ctx, source, wire.None{})
	if err != nil {
		return err
	}
	defer frozen.Close()
	shell, err := wire.GetShell.Call(ctx, source, wire.None{})
	if m.shell = &shell; err != nil {
		return err
	}
	if drivers.Name(m.source.Driver).Native() {
		c := cloning{Project: m.Project, source: m.source, clone: state.Sandbox{ID: mouldID}, workspace: true, scratch: m.scratch}
		return c.copyFolders(ctx, m.shell)
	}
	if err := m.readLayer(ctx, source, wire.PackRequest{}); err != nil {
		return err
	}
	return m.readLayer(ctx, source, wire.PackRequest{Workspace: true})
}

func (m *Mould) readMachine(ctx context.Context, source wire.Caller) error {
	if err := os.MkdirAll(string(m.scratch), 0o700); err != nil {
		return err
	}
	fork, err := keeper.StartFork(ctx, source, m.scratch)
	if err != nil {
		return err
	}
	defer fork.Close()
	m.machine.Spec.CPUs, m.machine.Spec.Memory = fork.Spec.CPUs, fork.Spec.Memory
	if fork.Origin == nil || fork.Spec.Virtualization != m.machine.Spec.Virtualization {
		return nil
	}
	// With a descriptor of our own, the source's keeper is free to fork again or to stop.
	saved, err := os.Open(fork.Origin.Saved)
	if err != nil {
		return err
	}
	m.open, m.origin = append(m.open, saved), fork.Origin
	m.origin.Saved = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), saved.Fd())
	return nil
}

func (m *Mould) readLayer(ctx context.Context, source wire.Caller, req wire.PackRequest) error {
	f, err := m.Spool()
	if err != nil {
		return err
	}
	m.open = append(m.open, f)
	_, err = wire.Pack.Receive(ctx, source, req, func(layer io.Reader) error {
		size, err := io.Copy(f, wire.AtMost(layer, m.machine.Spec.Disk))
		m.layers = append(m.layers, io.NewSectionReader(f, 0, size))
		return err
	})
	return err
}

// Spool returns an empty file with no name, whose space is freed however this process ends.
func (m *Mould) Spool() (*os.File, error) {
	if err := os.MkdirAll(string(m.scratch), 0o700); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(string(m.scratch), "spool")
	if err == nil {
		os.Remove(f.Name())
	}
	return f, err
}

// Cast gives use a new clone, in its turn among the runs. The clone has gone, with its files, when Cast returns.
func (m *Mould) Cast(ctx context.Context, use func(wire.Caller) error) error {
	leave, err := m.runs.enter(ctx, m.Config.Limit.Runs)
	if err != nil {
		return err
	}
	defer leave()
	clone, err := m.start(ctx, m.origin)
	if err != nil && m.origin != nil && ctx.Err() == nil {
		clone, err = m.start(ctx, nil) // its disks are whole without the memory
	}
	if err != nil {
		return fmt.Errorf("start a clone of %q: %w", m.source.Name, err)
	}
	defer clone.close()
	return explainLoss(use(clone))
}

func (m *Mould) start(ctx context.Context, origin *keeper.Origin) (*errand, error) {
	id := newID()
	dir, plan := m.dir(id), m.machine
	seat, err := m.admitBy(ctx, id, plan, time.Now().Add(neverIdle))
	if err != nil {
		return nil, err
	}
	defer seat.Close()
	if err := m.makeVolumes(ctx, dir); err != nil {
		return nil, err
	}
	identity := m.identity(m.source)
	identity.Throwaway, identity.IdleTTL, identity.Forwards, identity.Syncs, identity.Control = true, neverIdle, nil, nil, nil
	plan.Origin = origin
	c, lease, err := dir.Start(ctx, plan, identity)
	if err != nil {
		return nil, errors.Join(err, dir.Wait(context.WithoutCancel(ctx)), hostfs.RemoveAll(string(dir)))
	}
	c.Close()
	clone := &errand{wire.NewClient(func(ctx context.Context) (io.ReadWriteCloser, error) { return dir.Attach(ctx, nil) }), dir, lease}
	if len(plan.Seed) == 0 { // it can start without the layers, which spares it a second boot
		err = m.unpack(ctx, clone)
	}
	if err == nil && m.shell != nil {
		_, err = wire.SetShell.Call(ctx, clone, m.shellFor(id))
	}
	if err != nil {
		clone.close()
		return nil, err
	}
	return clone, nil
}

// makeVolumes fills them aside, where they are collected if this process is killed.
func (m *Mould) makeVolumes(ctx context.Context, dir keeper.Dir) (err error) {
	aside := m.scratch + keeper.Dir("-"+newID())
	defer func() { err = errors.Join(err, hostfs.RemoveAll(string(aside))) }()
	switch {
	case m.layers != nil && len(m.machine.Seed) == 0:
		return nil
	case m.layers != nil:
		err = m.fillVolumes(ctx, m.machine, string(aside), func(to wire.Caller) error { return m.unpack(ctx, to) })
	case m.shell != nil:
		err = hostfs.CopyTree(ctx, string(m.scratch), string(aside))
	default:
		if err = os.MkdirAll(string(aside), 0o700); err == nil {
			err = vm.CopyDisks(string(m.scratch), string(aside))
		}
	}
	if err != nil {
		return err
	}
	return os.Rename(string(aside), string(dir))
}

func (m *Mould) unpack(ctx context.Context, to wire.Caller) error {
	for _, layer := range m.layers {
		if err := wire.Unpack.Send(ctx, to, wire.None{}, io.NewSectionReader(layer, 0, layer.Size())); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mould) shellFor(id string) wire.ShellState {
	own := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte(mouldID), []byte(id)) }
	shell := wire.ShellState{Dir: own(m.shell.Dir), Variables: wire.Variables{Set: map[string][]byte{}, Unset: m.shell.Unset}}
	for name, value := range m.shell.Set {
		shell.Set[name] = own(value)
	}
	return shell
}
