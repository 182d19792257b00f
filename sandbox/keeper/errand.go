package keeper

import (
	"context"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/state"
)

// GoOnline gives an errand's machine a project's network, but no name and no secrets. Call it at most once.
const GoOnline wire.Op[Identity, wire.None] = "go-online"

// errandRoutes adds what only an errand's keeper answers.
func (k *keeper) errandRoutes(m *wire.Mux) {
	GoOnline.Handle(m, k.goOnline)
	wire.Dial.Handle(m, k.dial)
	for _, op := range []string{string(wire.Shutdown), string(wire.BuildMark)} {
		m.Handle(op, tracked(k, false, k.relay(op)))
	}
}

func (k *keeper) goOnline(_ context.Context, identity Identity) (wire.None, error) {
	k.adoption.Lock()
	defer k.adoption.Unlock()
	k.identity, k.store = &identity, state.Open(identity.StateDir)
	k.audit, k.secrets.store = audit.Open(string(identity.ProjectDir)), secret.Open(string(identity.ProjectDir))
	k.network.setPolicy(identity.Network)
	k.serveGuest()
	return wire.None{}, nil
}

// Plan asks the running keeper for its plan, whichever release it is of.
func (d Dir) Plan(ctx context.Context) (Plan, error) {
	c, err := hostfs.Dial(d.socket())
	if err != nil {
		return Plan{}, ErrNotRunning
	}
	defer c.Close()
	return Describe.Call(ctx, wire.Over(c), wire.None{})
}

// Wait waits for a keeper that is ending. Unlike Stop it leaves a folder that has gone alone.
func (d Dir) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, exitPatience)
	defer cancel()
	for d.Running() {
		if time.Sleep(time.Millisecond); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}
