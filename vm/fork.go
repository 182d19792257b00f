package vm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm/disk"
	"sandbox-mcp/vm/template"
)

// Saver is a Machine that can be copied while it runs.
type Saver interface {
	Pauser
	// Save writes the memory and devices of a paused machine to an empty file.
	Save(to *os.File) error
	// Fork is Save to a file that is on no disk, and that may lean on the template
	// that the machine shares. While it is open, other processes can open its name.
	Fork() (*os.File, error)
}

// Restorer is a Driver whose machines are Savers.
type Restorer interface {
	Driver
	// Template names all that a machine knows of spec and of this host before it has read a disk.
	Template(ctx context.Context, spec Spec) (template.Key, error)
	// Restore is Start from what Save or Fork wrote, which must stay open until Connect
	// has returned. Disks that the guest had read must be as they were then. If
	// share is set, the file is a lasting one from Save, and machines share its pages.
	Restore(ctx context.Context, spec Spec, saved *os.File, share bool) (Machine, error)
}

// Revive starts a copy of a running machine, on the copies of its volumes in spec.Dir.
func Revive(ctx context.Context, driver Restorer, spec Spec, saved *os.File) (*Guest, error) {
	return withVolumes(ctx, spec, func(ctx context.Context, spec Spec) (*Guest, error) {
		return restore(ctx, driver, spec, saved, false)
	})
}

func restore(ctx context.Context, driver Restorer, spec Spec, saved *os.File, share bool) (*Guest, error) {
	machine, err := driver.Restore(ctx, spec, saved, share)
	if err != nil {
		return nil, err
	}
	return connect(ctx, machine)
}

// CopyDisks copies a VM's writable disks between folders. Nothing may write to them meanwhile.
func CopyDisks(from, to string) error {
	for _, name := range []string{SystemVolume, DataVolume} {
		if !hostfs.Exists(filepath.Join(from, name)) {
			continue
		}
		if err := disk.Clone(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

// bootFromTemplates knows two kinds. A booted one has read no disk, so it suits
// any volumes. A ready one is set up on an image, with a shell running; it comes
// with the blank volumes that it has mounted, so it suits only a machine that has none.
func bootFromTemplates(ctx context.Context, driver Restorer, spec Spec, setup wire.SetupRequest) (*Guest, error) {
	key, err := driver.Template(ctx, spec)
	if err != nil {
		return nil, err
	}
	booted := stage{driver: driver, spec: spec, key: key}
	setUp := func() (*Guest, error) {
		g, err := booted.reach(ctx, func() (*Guest, error) { return bootCold(ctx, driver, spec) })
		if err != nil {
			return nil, err
		}
		return g.setUp(ctx, setup)
	}
	if spec.Image == "" || setup.Bare || hostfs.Exists(filepath.Join(spec.Dir, SystemVolume)) || hostfs.Exists(filepath.Join(spec.Dir, DataVolume)) {
		return setUp()
	}
	settings, err := json.Marshal(setup)
	if err != nil {
		return nil, err
	}
	ready := stage{driver: driver, spec: spec, key: key.With(string(settings), filepath.Join(spec.Image, DataVolume)), ready: true}
	return ready.reach(ctx, setUp)
}

// stage is a point in a machine's start that a template can stand for.
type stage struct {
	driver Restorer
	spec   Spec
	key    template.Key
	ready  bool
}

// reach restores the template. Failing that it takes the long way, and saves one if there is none.
func (s stage) reach(ctx context.Context, longWay func() (*Guest, error)) (*Guest, error) {
	found, draft := s.key.Open(ctx)
	if found != nil {
		g, err := s.restore(ctx, found)
		if found.Close(); err == nil || ctx.Err() != nil {
			return g, err
		}
		fmt.Fprintln(os.Stderr, "start from a template:", err)
	}
	if draft == nil {
		return longWay()
	}
	defer draft.Close()
	g, err := longWay()
	if err != nil {
		return nil, err
	}
	return g.unless(s.save(ctx, g, draft))
}

func (s stage) restore(ctx context.Context, t *template.Template) (g *Guest, err error) {
	if s.ready {
		defer func() {
			if err != nil {
				os.Remove(filepath.Join(s.spec.Dir, SystemVolume))
				os.Remove(filepath.Join(s.spec.Dir, DataVolume))
			}
		}()
		if err := CopyDisks(t.Dir, s.spec.Dir); err != nil {
			return nil, err
		}
	}
	restoring, cancel := context.WithTimeout(ctx, template.Patience)
	defer cancel()
	if g, err = restore(restoring, s.driver, s.spec, t.Memory, true); err != nil && ctx.Err() == nil {
		t.Reject()
	}
	return g, err
}

// save fails only if the guest cannot go on.
func (s stage) save(ctx context.Context, g *Guest, draft *template.Draft) error {
	saver, ok := g.Machine.(Saver)
	if !ok {
		return nil
	}
	if s.ready {
		g.Rehearse(ctx)
		if _, err := wire.Flush.Call(ctx, g, wire.None{}); err != nil { // once, rather than in every copy
			return err
		}
	}
	if err := saver.Pause(); err != nil {
		return err
	}
	failure := saver.Save(draft.Memory)
	if failure == nil && s.ready {
		failure = CopyDisks(s.spec.Dir, draft.Dir)
	}
	err := saver.Resume()
	if failure == nil {
		failure = draft.Commit()
	}
	if failure != nil {
		draft.Reject()
		fmt.Fprintln(os.Stderr, "save a template:", failure)
	}
	if s.ready { // otherwise setup sets the clock
		err = errors.Join(err, g.SetClock(ctx))
	}
	return err
}
