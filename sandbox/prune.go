package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/state"
)

// Prune frees all that can be made again, in every project, and returns the bytes freed.
func (m *Manager) Prune(ctx context.Context) (int64, error) {
	if err := m.store.Check(ctx); err != nil {
		return 0, err
	}
	trash := hostfs.Allocated(m.path("trash"))
	m.sweepLeftovers()
	err := m.store.Update(ctx, func(tx state.Tx) error {
		builds, err := state.Builds.All(tx, "")
		for _, build := range builds {
			err = errors.Join(err, state.Builds.Remove(tx, build.Key))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	freed, err := m.collectNow(ctx, true)
	return freed + max(0, trash-hostfs.Allocated(m.path("trash"))), err
}

// Leftover is files that nothing is likely to use again, but that cannot be made again.
type Leftover struct {
	state.Key
	Kind string // what it is, and why it is listed
	Size int64

	remove func(context.Context) error
}

// Remove removes it, unless it has come into use since it was listed.
func (l Leftover) Remove(ctx context.Context) error { return l.remove(ctx) }

// Leftovers lists the workspaces of destroyed sandboxes, and all that belongs to projects whose folder has gone.
func (m *Manager) Leftovers(ctx context.Context) (list []Leftover, _ error) {
	ids := namesIn(m.path("sandboxes")) // first, so that a folder made meanwhile has its record
	records, err1 := state.Sandboxes.List(ctx, m.store, "")
	snapshots, err2 := state.Snapshots.List(ctx, m.store, "")
	images, err3 := state.Images.List(ctx, m.store, "")
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	for _, record := range records {
		kind, dir := "workspace of a destroyed sandbox", m.dir(record.ID)
		if !record.Destroyed {
			if kind = "sandbox and workspace; the project has gone"; !isGone(record.Project) || dir.Running() {
				continue
			}
		}
		list = append(list, Leftover{record.Key, kind, hostfs.Allocated(string(dir)), func(ctx context.Context) error {
			return m.Project(record.Project).removeUnchanged(ctx, record)
		}})
	}
	for _, snapshot := range snapshots {
		if isGone(snapshot.Project) {
			list = append(list, Leftover{snapshot.Key, "snapshot; the project has gone", m.snapshotSize(snapshot), func(ctx context.Context) error {
				return m.Project(snapshot.Project).forgetSnapshot(ctx, snapshot.Name)
			}})
		}
	}
	for _, built := range images {
		if built.Project != "" && isGone(built.Project) {
			list = append(list, Leftover{built.Key, "built image; the project has gone", built.Size, func(ctx context.Context) error {
				return state.Images.Delete(ctx, m.store, built.Key)
			}})
		}
	}
	for _, id := range ids {
		dir := m.dir(id)
		info, err := os.Stat(string(dir))
		recorded := slices.ContainsFunc(records, func(r state.Sandbox) bool { return r.ID == id })
		if err == nil && !recorded && !dir.Running() && time.Since(info.ModTime()) > time.Hour { // longer than any sandbox takes to be made
			list = append(list, Leftover{state.Key{Name: id}, "workspace that no record names", hostfs.Allocated(string(dir)), func(context.Context) error {
				return m.discard(string(dir))
			}})
		}
	}
	return list, nil
}

func isGone(project string) bool {
	_, err := os.Stat(project)
	return errors.Is(err, fs.ErrNotExist)
}

func (p *Project) removeUnchanged(ctx context.Context, listed state.Sandbox) error {
	return p.change(ctx, listed.Name, func(record state.Sandbox) error {
		if record.Destroyed != listed.Destroyed || !record.Created.Equal(listed.Created) || p.dir(record.ID).Running() {
			return errors.New("it has been used since it was listed, so it stays")
		}
		return p.wipe(ctx, record)
	})
}
