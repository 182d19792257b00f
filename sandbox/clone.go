package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm/drivers"
)

// cloning is a clone in the making. Its volumes gather in scratch or in a spare,
// and are collected if this process is killed before the clone has a record.
type cloning struct {
	*Project
	source, clone state.Sandbox
	workspace     bool
	scratch       keeper.Dir
	base          string          // of `diff`, until it joins the volumes
	shell         wire.ShellState // the source's, outside a VM
	recorded      bool
}

// Clone makes the sandbox target a copy of source, and reports whether the
// running processes came along. If it fails, there is no such sandbox.
func (p *Project) Clone(ctx context.Context, source, target string, workspace bool) (live bool, err error) {
	if err := CheckName(source); err != nil {
		return false, err
	}
	lock, err := p.lockName(ctx, target)
	if err != nil {
		return false, err
	}
	defer lock.Close()
	c := &cloning{Project: p, workspace: workspace, scratch: keeper.Dir(p.path(scratchDir, newID())), base: p.path(scratchDir, newID())}
	if c.source, err = p.record(ctx, source); err != nil {
		return false, err
	}
	if c.clone, err = p.cloneRecord(ctx, c.source, target); err != nil {
		return false, err
	}
	if _, err := keeper.CatchUp.Call(ctx, p.Sandbox(source, IfExists), wire.None{}); err != nil {
		return false, err
	}
	hold, err := p.blobs.Hold(ctx)
	if err != nil {
		return false, err
	}
	defer hold.Close()
	if live, err = c.run(ctx); err == nil {
		return live, nil
	}
	if c.recorded {
		p.hangUp(target)
		err = errors.Join(err, p.undoCreate(context.WithoutCancel(ctx), c.clone, state.Sandbox{}))
	}
	return false, fmt.Errorf("clone %q: %w", source, errors.Join(err, p.discard(string(c.scratch)), p.discard(c.base), p.discard(string(p.dir(c.clone.ID)))))
}

func (c *cloning) run(ctx context.Context) (live bool, err error) {
	if drivers.Name(c.source.Driver).Isolation() == config.VM {
		return c.fork(ctx)
	}
	return false, c.copyFiles(ctx)
}

// cloneRecord returns the clone's record, unless the name is taken or its settings ask for what a copy would not be.
func (p *Project) cloneRecord(ctx context.Context, source state.Sandbox, name string) (clone state.Sandbox, _ error) {
	if err := refuseChild(source, "cloned"); err != nil {
		return clone, err
	}
	switch old, err := p.record(ctx, name); {
	case err == nil:
		return clone, fmt.Errorf("sandbox %q exists; choose another `target`, or `destroy` it with wipe_workspace", name)
	case old.Destroyed:
		return clone, fmt.Errorf("the name %q still has a workspace; choose another `target`, or `destroy` it with wipe_workspace", name)
	case !errors.Is(err, ErrNoSandbox):
		return clone, err
	}
	own, sources := p.Config.ShapeFor(name), p.Config.ShapeFor(source.Name)
	driver, err := p.drivers.Choose(ctx, own.Isolation)
	if err != nil {
		return clone, err
	}
	if has := drivers.Name(source.Driver).Isolation(); has.WeakerThan(driver.Isolation()) {
		return clone, fmt.Errorf("%q has isolation %s, which is weaker than the %s that the settings give %q; `snapshot` it and `restore` that there instead",
			source.Name, has, driver.Isolation(), name)
	}
	if len(p.Config.NetworkFor(source.Name).Allow) == 0 && len(p.Config.NetworkFor(name).Allow) > 0 {
		return clone, fmt.Errorf("%q has no network, and its clone %q would have one; choose a `target` whose profile also has allow = []", source.Name, name)
	}
	clone = state.Sandbox{Key: p.key(name), ID: newID(), Driver: source.Driver, Image: source.Image, Digest: source.Digest, Created: time.Now().UTC()}
	clone.CPUs, clone.Memory = source.CPUs, source.Memory
	p.pinSize(&clone, cmp.Or(source.CPUs, sources.CPUs), cmp.Or(source.Memory, int64(sources.Memory)))
	return clone, nil
}

// pinSize records a size where the sandbox would not have it anyway.
func (m *Manager) pinSize(record *state.Sandbox, cpus int, memory int64) {
	shape := m.Config.ShapeFor(record.Name)
	if cmp.Or(record.CPUs, shape.CPUs) != cpus {
		record.CPUs = cpus
	}
	if cmp.Or(record.Memory, int64(shape.Memory)) != memory {
		record.Memory = memory
	}
}

// fork clones a VM, with its memory if the driver can save that.
func (c *cloning) fork(ctx context.Context) (live bool, err error) {
	if err := os.MkdirAll(string(c.scratch), 0o700); err != nil {
		return false, err
	}
	to := keeper.ForkRequest{Disks: c.scratch}
	if c.workspace {
		to.Base = c.base
	}
	fork, err := keeper.StartFork(ctx, c.Sandbox(c.source.Name, IfRunning), to)
	if err != nil {
		return false, err
	}
	defer fork.Close()
	c.pinSize(&c.clone, fork.Spec.CPUs, fork.Spec.Memory)
	plan, _, err := c.plan(ctx, c.clone)
	if err == nil {
		err = c.commitScratch(ctx)
	}
	if err != nil {
		return false, err
	}
	if plan.Spec.Virtualization != fork.Spec.Virtualization {
		fork.Origin, fork.Failure = nil, "the two names differ in the setting `virtualization`"
	}
	if plan.Origin = fork.Origin; plan.Origin != nil {
		if err := closed(c.launch(ctx, c.clone, plan)); err != nil {
			fork.Failure = err.Error()
		} else {
			live = true
		}
	}
	if plan.Origin = nil; !live {
		if err := closed(c.launch(ctx, c.clone, plan)); err != nil {
			return false, err
		}
	}
	if fork.Failure != "" {
		notes.Addf(ctx, "The clone was booted on copies of the disks, because the memory could not come along: %s", fork.Failure)
	}
	if !c.workspace { // a running kernel has its disk mounted, so that cannot be left behind
		_, err = wire.EmptyWorkspace.Call(ctx, c.Sandbox(c.clone.Name, IfRunning), wire.None{})
	}
	return live, err
}

func (c *cloning) takeBase() error {
	if !c.workspace {
		return nil
	}
	return transfer.LinkBase(c.dir(c.source.ID).Volume(transfer.BaseFolder), c.base)
}

// commitScratch is commit for the volumes in scratch.
func (c *cloning) commitScratch(ctx context.Context) error {
	if err := c.scratch.MarkUnused(); err != nil {
		return err
	}
	if err := os.Rename(string(c.scratch), string(c.dir(c.clone.ID))); err != nil {
		return err
	}
	return c.commit(ctx)
}

// commit makes the volumes in the clone's folder a sandbox.
func (c *cloning) commit(ctx context.Context) error {
	if hostfs.Exists(c.base) {
		if err := os.Rename(c.base, c.dir(c.clone.ID).Volume(transfer.BaseFolder)); err != nil {
			return err
		}
	}
	if now, err := c.record(ctx, c.source.Name); err != nil || now.ID != c.source.ID || now.Digest != c.source.Digest {
		return errors.New("it was replaced meanwhile; try again")
	}
	err := c.store.Update(ctx, func(tx state.Tx) error { return state.AddSandbox(tx, c.clone) })
	c.recorded = err == nil
	return err
}
