package sandbox

import (
	"context"
	"fmt"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// checkNative refuses an image on the drivers that have none, and a sandbox
// with no isolation unless the settings still give that to its name.
func (m *Manager) checkNative(driver drivers.Name, name, image string) error {
	switch {
	case driver == drivers.Unconfined && m.Config.ShapeFor(name).Isolation != config.None:
		return fmt.Errorf("sandbox %q has isolation none, which %s does not give it; use another name, or `destroy` it with wipe_workspace",
			name, m.Config.Paths.File)
	case driver.Native() && image != vm.HostImage:
		return wire.NotNative(fmt.Sprintf("run the image %.80q", image))
	}
	return nil
}

// IsNative reports whether a sandbox, which is created if need be, runs among the host's own files.
func (p *Project) IsNative(ctx context.Context, name string) (bool, error) {
	if err := p.Sandbox(name, Always).Ready(ctx); err != nil {
		return false, err
	}
	record, err := p.record(ctx, name)
	return drivers.Name(record.Driver).Native(), err
}
