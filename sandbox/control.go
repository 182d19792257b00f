package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/control"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/spawn"
	"sandbox-mcp/state"
	"sandbox-mcp/vm/drivers"
)

// plainConfig is encoded field by field, which can be read back.
type plainConfig config.Config

// controlSettings returns keeper.Identity's Control: the settings, if the sandbox may have sandbox-ctl.
func (p *Project) controlSettings(record state.Sandbox) json.RawMessage {
	policy, err := spawn.PolicyOf(p.Config, record.Member())
	if err != nil || !policy.InjectCtl || drivers.Name(record.Driver).Native() {
		return nil
	}
	settings, _ := json.Marshal((*plainConfig)(p.Config)) // plain data
	return settings
}

// AsParent implements keeper.ParentFunc.
func AsParent(settings json.RawMessage, key state.Key, id string) (control.Parent, error) {
	var c config.Config
	if err := json.Unmarshal(settings, (*plainConfig)(&c)); err != nil {
		return nil, fmt.Errorf("read the settings: %w", err)
	}
	return guestParent{NewManager(&c).Project(key.Project), key.Name, id}, nil
}

// guestParent acts for the guest of one sandbox.
type guestParent struct {
	project  *Project
	name, id string
}

func (g guestParent) Name() string { return g.name }

func controlChild(s Summary) wire.ControlChild {
	return wire.ControlChild{Name: s.Name, Image: s.Image, CPUs: s.CPUs, Memory: s.Memory, Expires: *s.Expires}
}

func (g guestParent) spawn(ctx context.Context, req spawn.Request) (child state.Sandbox, c io.ReadWriteCloser, clamped []string, err error) {
	ctx, _ = notes.Collect(ctx) // a start's notes may name other sandboxes
	self, err := g.project.record(ctx, g.name)
	if err != nil || self.ID != g.id {
		return child, nil, nil, errors.Join(err, errors.New("this sandbox is ending"))
	}
	req.ByGuest = true
	return g.project.spawn(ctx, self, req)
}

func (g guestParent) Spawn(ctx context.Context, req spawn.Request) (wire.ControlChild, error) {
	child, c, clamped, err := g.spawn(ctx, req)
	if err != nil {
		return wire.ControlChild{}, err
	}
	c.Close()
	spawned := controlChild(g.project.summarize(child))
	spawned.Notes = clamped
	return spawned, nil
}

func (g guestParent) List(ctx context.Context) (children []wire.ControlChild, _ error) {
	all, err := g.project.List(ctx)
	for _, s := range all {
		if s.Parent == g.name {
			children = append(children, controlChild(s))
		}
	}
	return children, err
}

// child gives the same answer for another's sandbox as for none.
func (g guestParent) child(ctx context.Context, name string) (state.Sandbox, error) {
	record, err := g.project.record(ctx, name)
	if errors.Is(err, ErrNoSandbox) || err == nil && (record.Child == nil || record.Child.ParentID != g.id) {
		return record, noChild(name)
	}
	return record, err
}

func noChild(name string) error {
	return fmt.Errorf("this sandbox has no child %.80q; it may have ended, and `sandbox-ctl list` shows those that run", name)
}

func (g guestParent) Destroy(ctx context.Context, name string) (wire.ControlChild, error) {
	child, err := g.child(ctx, name)
	if err != nil {
		return wire.ControlChild{}, err
	}
	return controlChild(g.project.summarize(child)), g.project.stop(context.WithoutCancel(ctx), child)
}

func (g guestParent) Exec(ctx context.Context, name string, command wire.ExecRequest) (wire.ExecResult, error) {
	child, err := g.child(ctx, name)
	if err != nil {
		return wire.ExecResult{}, err
	}
	c, err := g.project.dir(child.ID).Attach(ctx, g.project.identity(child)) // by its id, since the name may pass to another
	if err != nil {
		return wire.ExecResult{}, noChild(name)
	}
	defer c.Close()
	return execOver(ctx, c, command)
}

func execOver(ctx context.Context, c io.ReadWriteCloser, command wire.ExecRequest) (wire.ExecResult, error) {
	res, err := keeper.Exec.Call(ctx, wire.Over(c), keeper.ExecRequest{ExecRequest: command})
	return res, explainLoss(err)
}

func (g guestParent) Run(ctx context.Context, req spawn.Request, command wire.ExecRequest) (wire.ExecResult, error) {
	child, c, clamped, err := g.spawn(ctx, req)
	if err != nil {
		return wire.ExecResult{}, err
	}
	defer c.Close()
	for _, note := range clamped {
		notes.Addf(ctx, "%s", note)
	}
	res, err := execOver(ctx, c, command)
	ctx = context.WithoutCancel(ctx)
	// The reply waits for the budget's return, but not for the machine to be taken apart.
	defer g.project.dir(child.ID).Dismiss(ctx)
	return res, errors.Join(err, g.project.release(ctx, child))
}
