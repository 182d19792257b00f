package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/control"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/spawn"
	"sandbox-mcp/state"
)

// ParentFunc returns the sandbox with that key and id as a parent, under the
// settings of Identity.Control. It is how a keeper spawns with no server running.
type ParentFunc func(settings json.RawMessage, key state.Key, id string) (control.Parent, error)

// family is the keeper's place among other sandboxes.
type family struct {
	asParent ParentFunc
	settled  atomic.Pointer[Identity]        // set once the sandbox has its seat
	control  atomic.Pointer[json.RawMessage] // from the server that attached last
	seat     *os.File
	reported atomic.Int64 // the memory that the guest last said it used
}

// disposable reports whether the sandbox's folder goes when its keeper does.
func (i *Identity) disposable() bool { return i != nil && (i.Child != nil || i.Throwaway) }

func (i *Identity) member() spawn.Member { return state.Sandbox{Key: i.Key, Child: i.Child}.Member() }

func (k *keeper) id() string { return filepath.Base(string(k.dir)) }

// sibling returns the folder of another sandbox.
func (k *keeper) sibling(id string) Dir { return Dir(filepath.Join(filepath.Dir(string(k.dir)), id)) }

// follow takes the settings of a server that attaches.
func (k *keeper) follow(identity *Identity) {
	k.network.setPolicy(identity.Network)
	k.family.control.Store(&identity.Control)
}

func (k *keeper) hasControl() bool {
	settings := k.family.control.Load()
	return settings != nil && len(*settings) > 0 && !k.plan.Errand
}

func (k *keeper) parent() (control.Parent, error) {
	if !k.hasControl() {
		return nil, errors.New("this sandbox has no sandbox-ctl; a person can set inject_ctl in its [spawn.NAME] table")
	}
	return k.family.asParent(*k.family.control.Load(), k.identity.Key, k.id())
}

// controlRoutes lets the guest use sandbox-ctl. The link that it calls on is all that says who it is.
func (k *keeper) controlRoutes(m *wire.Mux) {
	server := control.NewServer(k.parent)
	wire.Control.Handle(m, func(ctx context.Context, _ wire.None, s *wire.Stream) (wire.None, error) {
		return wire.None{}, server.Serve(ctx, s)
	})
}

// settle takes the sandbox's seat on the host and, in a child, ties its life to its parent's.
func (k *keeper) settle(ctx context.Context) (err error) {
	identity := k.identity
	if k.family.seat, err = hostfs.LockShared(ctx, k.dir.Seat(identity.StateDir)); err != nil {
		return err
	}
	if child := identity.Child; child != nil {
		tether, err := hostfs.Dial(k.sibling(child.ParentID).socket())
		if err != nil {
			return fmt.Errorf("its parent %q has stopped", child.Parent)
		}
		if err := state.StartChild(ctx, k.store, identity.Key, k.id()); errors.Is(err, state.ErrNotFound) {
			return errors.New("it was ended as it started")
		} else if err != nil {
			return err
		}
		k.log(ctx, audit.Event{Kind: audit.Spawn, Subject: "child of " + child.Parent, Detail: "until " + child.Expires.Format(time.RFC3339)})
		go k.endWith(tether, child.Expires)
	}
	k.family.settled.Store(identity)
	return nil
}

// endWith stops a child when its time is up, or when the connection to its
// parent's keeper ends, as it does however that keeper dies.
func (k *keeper) endWith(tether io.Reader, expires time.Time) {
	orphaned := make(chan struct{})
	go func() {
		defer close(orphaned)
		_, _ = io.Copy(io.Discard, tether)
	}()
	defer k.stop()
	for time.Now().Before(expires) { // by the wall clock, since a timer stands still while the host sleeps
		select {
		case <-orphaned:
			return
		case <-time.After(min(time.Until(expires), time.Second)):
		}
	}
}

// vanish ends a disposable sandbox, whose disks are not worth writing out, and reports whether this is one.
func (k *keeper) vanish() (bool, error) {
	identity := k.family.settled.Load()
	if !identity.disposable() {
		return false, nil
	}
	k.guest.Kill()
	os.Remove(k.family.seat.Name())
	if identity.Child == nil {
		return true, nil
	}
	ctx := context.Background()
	if _, err := state.Sandboxes.Read(ctx, k.store, identity.Key); errors.Is(err, state.ErrNotFound) {
		return true, nil // a write would hold up the next spawn for nothing
	}
	return true, k.store.Update(ctx, func(tx state.Tx) error { return state.EndChild(tx, identity.Key, k.id()) })
}

// ErrVanished is ErrInterrupted for a child or a throwaway.
var ErrVanished = errors.New("the sandbox ended during this call, and its files went with it")

// interrupted is the outcome of a call whose machine ended under it.
func (k *keeper) interrupted() error {
	identity := k.family.settled.Load()
	switch {
	case !identity.disposable():
		return ErrInterrupted
	case identity.Child != nil && time.Now().After(identity.Child.Expires):
		return errors.New("the child's time (child_ttl) was up during this call, and its files went with it; spawn another")
	default:
		return ErrVanished
	}
}

func (k *keeper) hasChildren(ctx context.Context) bool {
	identity := k.family.settled.Load()
	if identity == nil {
		return false
	}
	records, _ := state.Sandboxes.List(ctx, k.store, identity.Key.Project) // what cannot be read has no claim
	return slices.ContainsFunc(records, func(r state.Sandbox) bool {
		return r.DescendsFrom(identity.Key.Name) && time.Now().Before(r.Child.Expires)
	})
}

// granted lists what a person has allowed until the sandbox stops, or its parent does.
const granted wire.Op[wire.None, []string] = "granted"

func (k *keeper) listGranted(ctx context.Context, _ wire.None) ([]string, error) {
	if identity := k.family.settled.Load(); identity != nil && identity.Child != nil {
		return ask(ctx, k.sibling(identity.Child.ParentID), granted, wire.None{})
	}
	k.network.mu.Lock()
	defer k.network.mu.Unlock()
	return slices.Clone(k.network.granted), nil
}

// familyRoutes is what a keeper answers for the host's limit, for its children and for a run.
func (k *keeper) familyRoutes(m *wire.Mux) {
	load.Handle(m, k.load)
	granted.Handle(m, k.listGranted)
	m.HandleStream(string(wire.Collect), func(ctx context.Context, request []byte, caller *wire.Stream) ([]byte, error) {
		return k.relayStream(ctx, string(wire.Collect), request, caller)
	})
}
