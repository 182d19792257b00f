package keeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
)

// record writes the audit event of a call that reached the guest.
func (k *keeper) record(ctx context.Context, event audit.Event, started time.Time, failure error) {
	if errors.Is(failure, wire.ErrUndelivered) {
		return
	}
	if failure != nil {
		event.ExitCode, event.Detail = nil, fmt.Sprint("failed: ", failure)
	}
	event.DurationMS = float64(time.Since(started).Microseconds()) / 1000
	k.log(ctx, event)
}

func (k *keeper) log(ctx context.Context, event audit.Event) {
	event.Sandbox, event.Subject, event.Detail = k.identity.Key.Name, k.secrets.mask(event.Subject), k.secrets.mask(event.Detail)
	if err := k.audit.Append(event); err != nil {
		notes.Addf(ctx, "This call is missing from the history: %v.", err)
	}
}
