package tools

import (
	"context"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/notes"
)

// adviseOnHostDisk follows a failure. A full host disk reaches a guest as any of many errors, none of which names the host.
func (s *Service) adviseOnHostDisk(ctx context.Context, failure error) {
	if dir := s.Config.Paths.State; failure != nil && hostfs.NearlyFull(dir) {
		notes.Addf(ctx, "The host's disk, which holds %s, is full. `destroy` a sandbox with wipe_workspace, `delete_snapshot`, "+
			"or have a person free space or run `sandbox-mcp prune`.", dir)
	}
}
