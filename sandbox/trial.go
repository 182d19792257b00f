package sandbox

import (
	"context"
	"errors"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/vm/drivers"
)

// Survey says what this host can run. scratch is an empty folder to try things in.
func (m *Manager) Survey(ctx context.Context, scratch string) []drivers.Finding {
	return m.drivers.Survey(ctx, m.Config.ShapeFor(DefaultName).Isolation, scratch)
}

// EndTrial removes a project that was made for a trial: its default sandbox, its secrets and its log.
func (p *Project) EndTrial(ctx context.Context) error {
	if err := p.Destroy(ctx, DefaultName, true); err != nil && !errors.Is(err, ErrNoSandbox) {
		return err
	}
	return hostfs.RemoveAll(string(p.stateDir))
}
