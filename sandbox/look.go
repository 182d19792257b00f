package sandbox

import (
	"context"
	"io"

	"sandbox-mcp/internal/wire"
)

// Look returns a client for an onlooker, who must close it. Unlike a Caller it
// never starts the sandbox, and does not hand this process's settings to the keeper.
func (p *Project) Look(name string) *wire.Client {
	return wire.NewClient(func(ctx context.Context) (io.ReadWriteCloser, error) {
		record, err := p.record(ctx, name)
		if err != nil {
			return nil, err
		}
		return p.dir(record.ID).Attach(ctx, nil)
	})
}
