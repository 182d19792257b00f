package keeper

import (
	"context"

	"sandbox-mcp/internal/egress"
	"sandbox-mcp/internal/wire"
)

// Fetch gets a URL under the sandbox's network policy.
const Fetch wire.Op[string, egress.Page] = "fetch"

func (k *keeper) fetch(ctx context.Context, url string) (egress.Page, error) {
	defer k.network.traffic.reportRefusals(ctx, k.network.traffic.now())
	return k.network.gateway.Fetch(ctx, url)
}
