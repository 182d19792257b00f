package sandbox

import (
	"context"

	"sandbox-mcp/sandbox/keeper"
)

// SetPaused pauses or resumes a sandbox, and reports whether it was in the other state.
// One that is stopped is started first.
func (p *Project) SetPaused(ctx context.Context, name string, paused bool) (changed bool, err error) {
	return keeper.SetPaused.Call(ctx, p.Sandbox(name, IfExists), paused)
}

// IsPaused reports whether the sandbox exists and is paused.
func (p *Project) IsPaused(ctx context.Context, name string) bool {
	record, err := p.record(ctx, name)
	return err == nil && p.dir(record.ID).Paused()
}
