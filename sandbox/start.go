package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/egress"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// connect returns a connection to the sandbox's keeper, going as far as need allows to have one.
func (p *Project) connect(ctx context.Context, name string, need Need) (io.ReadWriteCloser, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	_, c, err := p.attach(ctx, name)
	if !allows(need, err) {
		return c, err
	}
	lock, err := p.lockName(ctx, name)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	record, c, err := p.attach(ctx, name) // another server may have been first
	switch {
	case !allows(need, err):
		return c, err
	case errors.Is(err, ErrNoSandbox):
		if err := p.refuseEnded(ctx, name); err != nil {
			return nil, err
		}
		return p.create(ctx, name, Request{}, record)
	case record.Child != nil: // its keeper was killed, or is ending
		return nil, errors.Join(childEnded(name, record.Child.Parent), p.stop(ctx, record))
	default:
		return p.start(ctx, record)
	}
}

// allows reports whether need covers mending err.
func allows(need Need, err error) bool {
	return need >= IfExists && errors.Is(err, keeper.ErrNotRunning) || need == Always && errors.Is(err, ErrNoSandbox)
}

func (p *Project) attach(ctx context.Context, name string) (state.Sandbox, io.ReadWriteCloser, error) {
	record, err := p.record(ctx, name)
	if err != nil {
		return record, nil, err
	}
	if child := record.Child; child != nil && child.GuestNamed {
		notes.Addf(ctx, "Sandbox %q is a child that a program in %q spawned, and that sandbox can use all that is in it.", name, child.Parent)
	}
	c, err := p.dir(record.ID).Attach(ctx, p.identity(record))
	return record, c, err
}

// neverIdle is the IdleTTL of a sandbox whose end is settled otherwise.
const neverIdle = 100 * 365 * 24 * time.Hour

func (p *Project) identity(record state.Sandbox) *keeper.Identity {
	identity := &keeper.Identity{
		Key: record.Key, StateDir: p.Config.Paths.State, ProjectDir: p.stateDir,
		IdleTTL: p.Config.IdleTTL, Network: egress.Policy(p.Config.NetworkFor(record.Member().Root)),
		Child: record.Child, Control: p.controlSettings(record), Guard: p.settingsGuard(),
	}
	if record.Child != nil {
		identity.IdleTTL = neverIdle
	}
	return identity
}

// start starts the keeper of a sandbox that has none. It needs the name's lock.
func (p *Project) start(ctx context.Context, record state.Sandbox) (io.ReadWriteCloser, error) {
	plan, _, err := p.plan(ctx, record)
	if err != nil {
		return nil, err
	}
	return p.launch(ctx, record, plan)
}

func (p *Project) launch(ctx context.Context, record state.Sandbox, plan keeper.Plan) (io.ReadWriteCloser, error) {
	seat, err := p.admit(ctx, record.ID, plan)
	if err != nil {
		return nil, fmt.Errorf("start sandbox %q: %w", record.Name, err)
	}
	defer seat.Close()
	if err := p.readyVolumes(ctx, record, plan); err != nil {
		return nil, fmt.Errorf("start sandbox %q: %w", record.Name, err)
	}
	progress.Step(ctx, "Starting the sandbox")
	c, lease, err := p.dir(record.ID).Start(ctx, plan, p.identity(record))
	if err != nil {
		return nil, fmt.Errorf("start sandbox %q: %w", record.Name, err)
	}
	lease.Close()
	return c, nil
}

// adoptSpare is launch for a machine that is running already.
func (p *Project) adoptSpare(ctx context.Context, record state.Sandbox, plan keeper.Plan) (io.ReadWriteCloser, error) {
	seat, err := p.admit(ctx, record.ID, plan)
	if err != nil {
		return nil, fmt.Errorf("start sandbox %q: %w", record.Name, err)
	}
	defer seat.Close()
	return p.dir(record.ID).Attach(ctx, p.identity(record))
}

// Request is what a caller asks of a sandbox. What is zero follows the settings.
type Request struct {
	Isolation config.Isolation
	Image     string
	CPUs      int
	Memory    config.Size
}

// create makes and starts a sandbox, on the workspace of old if that was kept.
// It needs the name's lock. If it fails, the name is as it was.
func (p *Project) create(ctx context.Context, name string, req Request, old state.Sandbox) (io.ReadWriteCloser, error) {
	record, release, err := p.newRecord(ctx, name, req, old)
	if err != nil {
		return nil, err
	}
	defer release.Close()
	plan, info, err := p.plan(ctx, record)
	if err != nil {
		return nil, err
	}
	defer p.pool.refill()
	var spare io.Closer
	if record.ID == "" {
		if record.ID, spare = p.pool.claim(plan); spare == nil {
			record.ID = newID()
		} else {
			defer spare.Close()
		}
	}
	if err := p.store.Update(ctx, func(tx state.Tx) error { return state.AddSandbox(tx, record) }); err != nil {
		return nil, err
	}
	var c io.ReadWriteCloser
	if spare != nil {
		c, err = p.adoptSpare(ctx, record, plan)
	}
	if spare == nil || errors.Is(err, keeper.ErrNotRunning) {
		c, err = p.launch(ctx, record, plan)
	}
	if err != nil {
		return nil, errors.Join(err, p.undoCreate(context.WithoutCancel(ctx), record, old))
	}
	notes.Addf(ctx, "New sandbox %q: %s", name, describe(plan.Driver, record.Image, info))
	return c, nil
}

func describe(driver drivers.Name, image string, info vm.Info) string {
	text := fmt.Sprintf("isolation %s (driver %s), image %s.", driver.Isolation(), driver, image)
	if len(info.Caveats) > 0 {
		text += " Note that " + strings.Join(info.Caveats, "; ") + "."
	}
	return text
}

// newRecord chooses a driver and an image. Until release is closed, the image is not collected.
func (p *Project) newRecord(ctx context.Context, name string, req Request, old state.Sandbox) (record state.Sandbox, release io.Closer, err error) {
	shape := p.Config.ShapeFor(name)
	driver, err := p.chooseDriver(ctx, shape.Isolation, req.Isolation)
	if err != nil {
		return record, nil, err
	}
	if was := drivers.Name(old.Driver); old.Destroyed && was != driver {
		return record, nil, fmt.Errorf("the workspace kept for %q was made with isolation %s and cannot move to %s; "+
			"use that isolation again, choose another name, or `destroy` it with wipe_workspace", name, was.Isolation(), driver.Isolation())
	}
	if old.Destroyed { // a destroy that was killed may have left its system
		if err := p.dropSystem(p.dir(old.ID)); err != nil {
			return record, nil, err
		}
	}
	record = state.Sandbox{
		Key: p.key(name), ID: old.ID, Driver: string(driver), Created: time.Now().UTC(),
		CPUs: req.CPUs, Memory: int64(req.Memory),
	}
	if err := p.checkNative(driver, name, cmp.Or(req.Image, shape.Image, driver.DefaultImage())); err != nil {
		return record, nil, err
	}
	if _, _, err := p.prepare(ctx, driver); err != nil { // before a pull, which may be long
		return record, nil, err
	}
	if release, err = p.blobs.Hold(ctx); err != nil {
		return record, nil, err
	}
	configured := cmp.Or(shape.Image, driver.DefaultImage())
	if record.Image, record.Digest, err = p.resolveImage(ctx, cmp.Or(req.Image, configured), configured); err != nil {
		release.Close()
		return record, nil, err
	}
	return record, release, nil
}

// chooseDriver never lets a request weaken what the settings give.
func (m *Manager) chooseDriver(ctx context.Context, configured, requested config.Isolation) (drivers.Name, error) {
	if requested == config.VM {
		return m.drivers.Choose(ctx, requested)
	}
	driver, err := m.drivers.Choose(ctx, configured)
	if err == nil && driver.Isolation().WeakerThan(requested) {
		return m.drivers.Choose(ctx, requested)
	}
	if err == nil && requested.WeakerThan(driver.Isolation()) {
		err = fmt.Errorf("isolation %s is weaker than %s, which the settings give; leave it out, or have a person change %s",
			requested, driver.Isolation(), m.Config.Paths.File)
	}
	return driver, err
}

func (m *Manager) prepare(ctx context.Context, name drivers.Name) (vm.Driver, vm.Info, error) {
	driver, err := m.drivers.Open(name)
	if err == nil {
		err = agentbin.Prepare(ctx, m.drivers.CacheDir)
	}
	if err != nil {
		return nil, vm.Info{}, err
	}
	info, err := driver.Prepare(ctx)
	return driver, info, err
}

// plan gets ready all that the sandbox's machine needs, and describes it.
func (m *Manager) plan(ctx context.Context, record state.Sandbox) (plan keeper.Plan, info vm.Info, err error) {
	name, shape := drivers.Name(record.Driver), m.Config.ShapeFor(record.Member().Root)
	if err := m.checkNative(name, record.Member().Root, record.Image); err != nil {
		return plan, info, err
	}
	driver, info, err := m.prepare(ctx, name)
	if err != nil {
		return plan, info, err
	}
	plan = keeper.Plan{
		Driver: name, Options: m.drivers,
		Setup: wire.SetupRequest{MaxProcesses: m.Config.MaxProcesses},
		Spec: vm.Spec{
			CPUs: cmp.Or(record.CPUs, shape.CPUs), Memory: cmp.Or(record.Memory, int64(shape.Memory)),
			Disk: int64(shape.Disk), Virtualization: shape.Virtualization && record.Child == nil, Cold: m.Config.ColdBoot,
		},
	}
	err = m.planImage(ctx, driver, record, &plan)
	return plan, info, err
}

func (p *Project) undoCreate(ctx context.Context, record, old state.Sandbox) error {
	dir := p.dir(record.ID)
	if err := dir.Stop(ctx); err != nil {
		return err
	}
	if old.Destroyed {
		return errors.Join(p.dropSystem(dir), state.Sandboxes.Write(ctx, p.store, old))
	}
	return p.wipe(ctx, record)
}
