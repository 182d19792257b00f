package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/spawn"
	"sandbox-mcp/state"
)

// refuseChild fails if the record is a child's. done is what cannot be done to one, such as "cloned".
func refuseChild(record state.Sandbox, done string) error {
	if record.Child == nil {
		return nil
	}
	return fmt.Errorf("sandbox %q is a child of %q, and a child cannot be %s; `spawn` another, or use a sandbox of its own", record.Name, record.Child.Parent, done)
}

// isDeadChild reports whether the record is all that a killed keeper or spawner left of a child.
func (m *Manager) isDeadChild(record state.Sandbox) bool {
	if record.Child == nil {
		return false
	}
	// In this order, because a spawner holds the name until the keeper runs.
	starting := !record.Child.Started && hostfs.Held(m.Project(record.Project).nameLock(record.Name))
	return !starting && !m.dir(record.ID).Running()
}

// withFamilies gives change the project's records in a transaction, having ended its dead children.
func (p *Project) withFamilies(ctx context.Context, change func(state.Tx, []state.Sandbox) error) error {
	return p.store.Update(ctx, func(tx state.Tx) error {
		records, err := state.Sandboxes.All(tx, p.Dir)
		ended := false
		for _, record := range records {
			if err == nil && p.isDeadChild(record) {
				ended, err = true, errors.Join(p.discard(string(p.dir(record.ID))), state.EndChild(tx, record.Key, record.ID))
			}
		}
		if ended && err == nil {
			records, err = state.Sandboxes.All(tx, p.Dir)
		}
		if err != nil {
			return err
		}
		return change(tx, records)
	})
}

// Family is a sandbox's children, and its budget if it may spawn.
type Family struct {
	Children []Summary // without its grandchildren
	Policy   *spawn.Policy
	Used     spawn.Usage // with them
}

// Children describes the family of the named sandbox, which need not exist yet.
func (p *Project) Children(ctx context.Context, name string) (f Family, err error) {
	if err := CheckName(name); err != nil {
		return f, err
	}
	err = p.withFamilies(ctx, func(_ state.Tx, records []state.Sandbox) error {
		f = Family{}
		parent, exists := named(records, name)
		parent.Key = p.key(name)
		if policy, err := spawn.PolicyOf(p.Config, parent.Member()); err == nil {
			f.Policy, f.Used = &policy, state.Usage(parent, records)
		} else if !exists {
			return noSandbox(name)
		}
		for _, record := range records {
			if record.Child != nil && record.Child.Parent == name {
				f.Children = append(f.Children, p.summarize(record))
			}
		}
		return nil
	})
	return f, err
}

// DestroyChild ends a child, and its own children.
func (p *Project) DestroyChild(ctx context.Context, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	record, err := p.record(ctx, name)
	switch {
	case errors.Is(err, ErrNoSandbox):
		return fmt.Errorf("no child %q; it may have ended, and `children` lists those that run", name)
	case err != nil:
		return err
	case record.Child == nil:
		return fmt.Errorf("sandbox %q is not a child; use `destroy` for it", name)
	default:
		return p.stop(ctx, record)
	}
}

// endFamily ends the descendants of a sandbox that is stopping, and the sandbox
// itself if it is a child. They would end by themselves, but not before the caller's reply.
func (p *Project) endFamily(ctx context.Context, stopped state.Sandbox) error {
	records, err := state.Sandboxes.List(ctx, p.store, p.Dir)
	records = slices.DeleteFunc(records, func(r state.Sandbox) bool { return !r.DescendsFrom(stopped.Name) })
	if stopped.Child != nil {
		records = append(records, stopped)
	}
	var ending errgroup.Group
	for _, child := range records {
		ending.Go(func() error { return p.endChild(ctx, child) })
	}
	return errors.Join(err, ending.Wait())
}

func (p *Project) endChild(ctx context.Context, child state.Sandbox) error {
	defer p.hangUp(child.Name)
	dir := p.dir(child.ID)
	if err := dir.Stop(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) { // its keeper removes the folder too
		return fmt.Errorf("end the child %q: %w", child.Name, err)
	}
	return errors.Join(p.discard(string(dir)), p.release(ctx, child))
}

// release returns a child's share of the budgets.
func (p *Project) release(ctx context.Context, child state.Sandbox) error {
	return p.store.Update(ctx, func(tx state.Tx) error { return state.EndChild(tx, child.Key, child.ID) })
}

// countAfresh gives a sandbox that was reset its whole max_total again.
func (p *Project) countAfresh(ctx context.Context, name string) error {
	return state.Sandboxes.Change(ctx, p.store, p.key(name), func(record *state.Sandbox) { record.Spawned = 0 })
}

// endedChildMemory is how long the name of a child that has ended makes no sandbox on first use.
const endedChildMemory = 24 * time.Hour

// refuseEnded fails if the name was lately a child's.
func (p *Project) refuseEnded(ctx context.Context, name string) error {
	ended, err := state.EndedChildren.Read(ctx, p.store, p.key(name))
	if errors.Is(err, state.ErrNotFound) || err == nil && time.Since(ended.Ended) > endedChildMemory {
		return nil
	}
	if err != nil {
		return err
	}
	return childEnded(name, ended.Parent)
}

func childEnded(name, parent string) error {
	return fmt.Errorf("%w: %q was a child of %q and has ended, as one does when its time is up or its parent stops; "+
		"`spawn` another, or `create` a sandbox of that name", ErrNoSandbox, name, parent)
}

// sweepChildren removes what is left of children and runs that ended long ago, or were killed.
func (m *Manager) sweepChildren(ctx context.Context) {
	records, _ := state.Sandboxes.List(ctx, m.store, "") // the next server tries again
	for _, record := range records {
		if m.isDeadChild(record) {
			_ = m.Project(record.Project).withFamilies(ctx, func(state.Tx, []state.Sandbox) error { return nil })
		}
	}
	isOld := func(e state.EndedChild) bool { return time.Since(e.Ended) > endedChildMemory }
	if ended, _ := state.EndedChildren.List(ctx, m.store, ""); slices.ContainsFunc(ended, isOld) {
		_ = m.store.Update(ctx, func(tx state.Tx) error {
			ended, err := state.EndedChildren.All(tx, "")
			for _, e := range ended {
				if isOld(e) {
					err = errors.Join(err, state.EndedChildren.Remove(tx, e.Key))
				}
			}
			return err
		})
	}
	m.artifactStore().Prune()
}

// IsChild reports whether the name is a child's.
func (p *Project) IsChild(ctx context.Context, name string) bool {
	record, err := p.record(ctx, name)
	return err == nil && record.Child != nil
}
