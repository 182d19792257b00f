package sandbox

import (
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
	shell, err := whileFrozen(ctx, source, func() error {
		if m.machine.Driver.Native() {
			return copyFolders(ctx, m.dir(m.source.ID), m.scratch, true)
		}
		if err := m.readLayer(ctx, source, wire.PackRequest{}); err != nil {
			return err
		}
		return m.readLayer(ctx, source, wire.PackRequest{Workspace: true})
	})
	m.shell = &shell
	return err
}

func (m *Mould) readMachine(ctx context.Context, source wire.Caller) error {
	if err := os.MkdirAll(string(m.scratch), 0o700); err != nil {
		return err
	}
	fork, err := keeper.StartFork(ctx, source, keeper.ForkRequest{Disks: m.scratch})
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
	identity.Throwaway, identity.IdleTTL, identity.Control = true, neverIdle, nil
	plan.Origin = origin
	c, lease, err := dir.Start(ctx, plan, identity)
	if err != nil {
		return nil, errors.Join(err, dir.Wait(context.WithoutCancel(ctx)), hostfs.RemoveAll(string(dir)))
	}
	c.Close()
	clone := leased(dir, lease)
	if bootsUnseeded(plan) { // which spares it a second boot
		err = m.unpack(ctx, clone)
	}
	if err == nil && m.shell != nil {
		_, err = wire.SetShell.Call(ctx, clone, moveShell(*m.shell, m.source.ID, id))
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
	case m.layers != nil && bootsUnseeded(m.machine):
		return nil
	case m.layers != nil:
		err = m.fillVolumes(ctx, m.machine, aside, func(to wire.Caller) error { return m.unpack(ctx, to) })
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
