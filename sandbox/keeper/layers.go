package keeper

import (
	"context"

	"sandbox-mcp/internal/wire"
)

// layerRoutes passes on the calls that carry layers. None of them needs the machine to have a name.
func (k *keeper) layerRoutes(m *wire.Mux) {
	streams := []string{string(wire.Pack), string(wire.Unpack), string(wire.Freeze), string(wire.PutTree), string(wire.GetTree)}
	if k.plan.Errand {
		k.errandRoutes(m)
		streams = append(streams, string(wire.BuildRun), string(wire.BuildCopy), string(wire.BuildRead), string(wire.BuildPack))
	}
	for _, op := range streams {
		m.HandleStream(op, func(ctx context.Context, request []byte, caller *wire.Stream) ([]byte, error) {
			return tracked(k, false, func(ctx context.Context, request []byte) ([]byte, error) {
				if w := k.workspace(); w != nil && op == string(wire.Freeze) {
					release, err := w.Hold(ctx)
					if err != nil {
						return nil, err
					}
					defer release()
				}
				return k.relayStream(ctx, op, request, caller)
			})(ctx, request)
		})
	}
}
