package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/spawn"
	"sandbox-mcp/state"
)

// Spawn starts a child of the named sandbox, and that sandbox first if need be.
func (p *Project) Spawn(ctx context.Context, parent string, req spawn.Request) (Summary, error) {
	if err := CheckName(parent); err != nil {
		return Summary{}, err
	}
	record, err := p.record(ctx, parent)
	if errors.Is(err, ErrNoSandbox) {
		record, err = state.Sandbox{Key: p.key(parent)}, p.refuseEnded(ctx, parent)
	}
	if err == nil {
		_, err = spawn.PolicyOf(p.Config, record.Member())
	}
	if err != nil {
		return Summary{}, err
	}
	if err := closed(p.connect(ctx, parent, Always)); err != nil {
		return Summary{}, err
	}
	if record, err = p.record(ctx, parent); err != nil {
		return Summary{}, err
	}
	child, c, clamped, err := p.spawn(ctx, record, req)
	if err != nil {
		return Summary{}, err
	}
	c.Close()
	for _, note := range clamped {
		notes.Addf(ctx, "%s", note)
	}
	return p.summarize(child), nil
}

// spawn starts a child of a running parent, and returns a connection to its
// keeper and what was clamped. If it fails, the budget is as it was.
func (p *Project) spawn(ctx context.Context, parent state.Sandbox, req spawn.Request) (child state.Sandbox, c io.ReadWriteCloser, clamped []string, err error) {
	policy, err := spawn.PolicyOf(p.Config, parent.Member())
	if err == nil && req.Name != "" {
		err = CheckName(req.Name)
	}
	if err != nil {
		return child, nil, nil, err
	}
	size, clamped := policy.Fit(req.Size, runtime.NumCPU())
	child = state.Sandbox{
		Key: p.key(req.Name), ID: newID(), Driver: parent.Driver, CPUs: size.CPUs, Memory: int64(size.Memory),
		Child: &state.Child{
			Parent: parent.Name, ParentID: parent.ID, Root: parent.Member().Root,
			Peers: policy.ChildPeers, Forwards: policy.ChildForwards, GuestNamed: req.ByGuest && req.Name != "",
		},
	}
	hold, err := p.blobs.Hold(ctx)
	if err != nil {
		return child, nil, nil, err
	}
	defer hold.Close()
	if child.Image, child.Digest, err = p.childImage(ctx, policy, parent, req.Image); err != nil {
		return child, nil, nil, err
	}
	plan, _, err := p.plan(ctx, child)
	if err != nil {
		return child, nil, nil, err
	}
	child.Created = time.Now().UTC()
	child.Child.Expires = child.Created.Add(policy.ChildTTL)
	if parent.Child != nil && parent.Child.Expires.Before(child.Child.Expires) {
		child.Child.Expires = parent.Child.Expires
	}
	lock, err := p.reserve(ctx, &child)
	if err != nil {
		return child, nil, nil, err
	}
	defer lock.Close()
	if c, err = p.launch(ctx, child, plan); err != nil {
		return child, nil, nil, errors.Join(err, p.endChild(context.WithoutCancel(ctx), child))
	}
	return child, c, clamped, nil
}

func (p *Project) childImage(ctx context.Context, policy spawn.Policy, parent state.Sandbox, asked string) (name, digest string, err error) {
	canonical := func(ref string) string {
		if name, err := imageName(ref); err == nil {
			return name
		}
		return ref
	}
	if name, err = policy.Image(canonical(asked), parent.Image, canonical); err != nil || name == parent.Image {
		return name, parent.Digest, err
	}
	return p.resolveImage(ctx, name, name) // the settings name it, so it may come from any registry
}

// reserve checks the budgets and records the child, in one transaction, giving
// it a name if it has none. Until its keeper runs, the lock on that name is all
// that tells the reservation from one whose spawner was killed.
func (p *Project) reserve(ctx context.Context, child *state.Sandbox) (lock io.Closer, err error) {
	err = p.withFamilies(ctx, func(tx state.Tx, records []state.Sandbox) error {
		parent, err := p.checkBudgets(*child, records)
		if err == nil && lock == nil { // a transaction may run twice
			lock, err = p.takeName(child, parent, records)
		}
		if err != nil {
			return err
		}
		return state.AddChild(tx, *child)
	})
	if err != nil && lock != nil {
		lock.Close()
	}
	return lock, err
}

func named(records []state.Sandbox, name string) (state.Sandbox, bool) {
	if i := slices.IndexFunc(records, func(r state.Sandbox) bool { return r.Name == name }); i >= 0 {
		return records[i], true
	}
	return state.Sandbox{}, false
}

// checkBudgets checks the parent's, and the root's, which bounds the whole tree.
func (p *Project) checkBudgets(child state.Sandbox, records []state.Sandbox) (parent state.Sandbox, _ error) {
	parent, _ = named(records, child.Child.Parent)
	if parent.ID != child.Child.ParentID || !p.dir(parent.ID).Running() {
		return parent, fmt.Errorf("the parent %q has stopped; try again", child.Child.Parent)
	}
	for _, name := range slices.Compact([]string{child.Child.Parent, child.Child.Root}) {
		owner, _ := named(records, name)
		policy, err := spawn.PolicyOf(p.Config, owner.Member())
		if err == nil {
			err = policy.Admit(name, state.Usage(owner, records), child.Size())
		}
		if err != nil {
			return parent, err
		}
	}
	return parent, nil
}

// takeName never gives a child a name that has a workspace or settings of its own.
func (p *Project) takeName(child *state.Sandbox, parent state.Sandbox, records []state.Sandbox) (io.Closer, error) {
	asked := child.Name
	for n := parent.Spawned + 1; ; n++ {
		if asked == "" {
			child.Name = fmt.Sprintf("%.44s-child-%d", parent.Name, n)
		}
		if _, used := named(records, child.Name); !used && !p.Config.HasTable(child.Name) {
			if lock, err := hostfs.TryLock(p.nameLock(child.Name)); err == nil {
				return lock, nil
			} else if !errors.Is(err, hostfs.ErrLocked) {
				return nil, err
			}
		}
		if asked != "" {
			return nil, fmt.Errorf("the name %q is already in use; choose another, or leave it out", asked)
		}
	}
}
