package keeper

import (
	"context"

	"sandbox-mcp/internal/wire"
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
	k.setIdentity(&identity)
	k.network.setPolicy(identity.Network)
	k.serveGuest()
	return wire.None{}, nil
}
