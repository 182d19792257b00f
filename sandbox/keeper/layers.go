package keeper

import (
	"context"

	"sandbox-mcp/internal/wire"
)

// layerRoutes passes on the calls that carry layers. None of them needs the machine to have a name.
func (k *keeper) layerRoutes(m *wire.Mux) {
	streams := []string{string(wire.Pack), string(wire.Unpack), string(wire.PutTree), string(wire.GetTree)}
	if k.plan.Errand {
		k.errandRoutes(m)
		streams = append(streams, string(wire.BuildRun), string(wire.BuildCopy), string(wire.BuildRead), string(wire.BuildPack))
	}
	for _, op := range streams {
		m.HandleStream(op, k.trackedStream(func(ctx context.Context, request []byte, caller *wire.Stream) ([]byte, error) {
			return k.relayStream(ctx, op, request, caller)
		}))
	}
}
