package state

import (
	"context"
	"errors"
	"slices"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/spawn"
)

// Child is what a spawned sandbox has besides. Its record is its reservation:
// it counts against the budgets of its parent and its root until it is removed.
type Child struct {
	Parent   string       `json:"parent"`
	ParentID string       `json:"parent_id"`
	Root     string       `json:"root"`
	Expires  time.Time    `json:"expires"`
	Peers    config.Peers `json:"peers"`
	Forwards bool         `json:"forwards,omitempty"` // are allowed
	// GuestNamed says that its parent's programs chose the name, which a model may take for one of its own.
	GuestNamed bool `json:"guest_named,omitempty"`
	Started    bool `json:"started,omitempty"` // set by its keeper
}

// EndedChild remembers a child's name, so that a late call does not make an unbounded sandbox in its place.
type EndedChild struct {
	Key
	Parent string    `json:"parent"`
	Ended  time.Time `json:"ended"`
}

// EndedChildren is the table of those.
var EndedChildren = Table[EndedChild]{"ended-children"}

// Member returns the sandbox's place in its tree.
func (s Sandbox) Member() spawn.Member {
	if s.Child == nil {
		return spawn.Member{Name: s.Name, Root: s.Name}
	}
	return spawn.Member{Name: s.Name, Parent: s.Child.Parent, Root: s.Child.Root, Peers: s.Child.Peers}
}

// Size returns what a child takes of a budget.
func (s Sandbox) Size() spawn.Size { return spawn.Size{CPUs: s.CPUs, Memory: config.Size(s.Memory)} }

// DescendsFrom reports whether the sandbox is a child or grandchild of the named one.
func (s Sandbox) DescendsFrom(name string) bool {
	return s.Child != nil && (s.Child.Parent == name || s.Child.Root == name)
}

// Usage returns what owner's descendants among records take of its budget.
func Usage(owner Sandbox, records []Sandbox) spawn.Usage {
	used := spawn.Usage{Spawned: owner.Spawned}
	for _, record := range records {
		if record.DescendsFrom(owner.Name) {
			used.Add(record.Size())
		}
	}
	return used
}

// AddChild records a child, and counts it against its ancestors.
func AddChild(tx Tx, child Sandbox) error {
	return errors.Join(AddSandbox(tx, child), countSpawned(tx, child, 1))
}

// AddSandbox records a new sandbox, whose name may have been a child's.
func AddSandbox(tx Tx, record Sandbox) error {
	return errors.Join(Sandboxes.Put(tx, record), EndedChildren.Remove(tx, record.Key))
}

func countSpawned(tx Tx, child Sandbox, more int) error {
	for _, name := range slices.Compact([]string{child.Child.Parent, child.Child.Root}) {
		owner, err := Sandboxes.Get(tx, Key{child.Project, name})
		if err == nil {
			owner.Spawned = max(0, owner.Spawned+more)
			err = Sandboxes.Put(tx, owner)
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// StartChild notes that the child with that id has started, or returns ErrNotFound if it was ended meanwhile.
func StartChild(ctx context.Context, s *Store, key Key, id string) error {
	return s.Update(ctx, func(tx Tx) error {
		child, err := getChild(tx, key, id)
		if err != nil {
			return err
		}
		child.Child.Started = true
		return Sandboxes.Put(tx, child)
	})
}

func getChild(tx Tx, key Key, id string) (Sandbox, error) {
	child, err := Sandboxes.Get(tx, key)
	if err == nil && (child.ID != id || child.Child == nil) {
		err = ErrNotFound
	}
	return child, err
}

// EndChild removes the child with that id, if it is still there. One that never started does not count as spawned.
func EndChild(tx Tx, key Key, id string) error {
	child, err := getChild(tx, key, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err != nil:
		return err
	case child.Child.Started:
		err = EndedChildren.Put(tx, EndedChild{key, child.Child.Parent, time.Now().UTC()})
	default:
		err = countSpawned(tx, child, -1)
	}
	return errors.Join(err, Sandboxes.Remove(tx, key))
}
