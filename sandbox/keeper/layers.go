package keeper

import (
	"context"
	"encoding/json"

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
			return tracked(k, false, func(ctx context.Context, request json.RawMessage) ([]byte, error) {
				return k.relayLayers(ctx, op, request, caller)
			})(ctx, request)
		})
	}
}

// relayLayers joins the caller to the agent until the agent's handler returns or the caller hangs up.
func (k *keeper) relayLayers(ctx context.Context, op string, request []byte, caller *wire.Stream) ([]byte, error) {
	guest, err := k.guest.Open(ctx, op, request)
	if err != nil {
		return nil, err
	}
	defer guest.Close()
	if err := caller.Accept(); err != nil {
		return nil, err
	}
	go func() {
		if _, err := caller.WriteTo(guest); err == nil {
			_ = guest.CloseWrite() // the handler may have returned
		}
		_, _ = caller.Wait()
		guest.Close()
	}()
	if _, err := guest.WriteTo(caller); err != nil {
		return nil, err
	}
	return guest.Wait()
}
