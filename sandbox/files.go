package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/undo"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
)

// Undo returns the store of what tools have replaced on the host.
func (p *Project) Undo() undo.Store { return p.stateDir.Undo() }

// StopSync ends a sync, whichever sandbox has it, and returns how many files it has sent since that sandbox started.
func (p *Project) StopSync(ctx context.Context, id string) (files int, err error) {
	records, err := state.Sandboxes.List(ctx, p.store, p.Dir)
	if err != nil {
		return 0, err
	}
	wanted := func(s state.Sync) bool { return s.ID == id }
	var others []string
	for _, record := range records {
		if !slices.ContainsFunc(record.Syncs, wanted) {
			for _, s := range record.Syncs {
				others = append(others, fmt.Sprintf("%s (%s to %s in %s)", s.ID, s.Host, s.Guest, record.Name))
			}
			continue
		}
		err = p.change(ctx, record.Name, func(state.Sandbox) (err error) {
			if files, err = keeper.StopSync.Call(ctx, p.Sandbox(record.Name, IfRunning), id); !errors.Is(err, keeper.ErrNotRunning) {
				return err
			}
			return state.Sandboxes.Change(ctx, p.store, record.Key, func(record *state.Sandbox) {
				record.Syncs = slices.DeleteFunc(record.Syncs, wanted)
			})
		})
		return files, err
	}
	if len(others) == 0 {
		return 0, fmt.Errorf("no sync %.80q; this project has none, and `sync_start` begins one", id)
	}
	return 0, fmt.Errorf("no sync %.80q; this project has %s", id, strings.Join(others, ", "))
}

// Unapplied lists what has changed in a sandbox since it was uploaded or synced.
// It starts a stopped sandbox, unless nothing was ever sent to it.
func (p *Project) Unapplied(ctx context.Context, name string) (transfer.Items, error) {
	record, err := p.record(ctx, name)
	if err != nil || !hostfs.Exists(p.dir(record.ID).Volume(transfer.BaseFolder)) {
		return transfer.Items{}, err
	}
	return keeper.Unapplied.Call(ctx, p.Sandbox(name, IfExists), wire.None{})
}
