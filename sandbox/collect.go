package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm/kernel"
	"sandbox-mcp/vm/template"
)

// Collection runs under the image store's exclusive lock. Whatever makes or
// picks something that no record names yet has a Hold meanwhile, so the records
// and the running spares are all that is in use.

// tidy collects in the background, unless the store stays busy. Whoever keeps it so, or the next server, does it then.
func (m *Manager) tidy() {
	m.chores.Go(func() { _, _ = m.collectWithin(context.Background(), 300*time.Millisecond, false) })
}

// collectNow collects for a caller who waits, and returns the bytes freed.
func (m *Manager) collectNow(ctx context.Context, thorough bool) (int64, error) {
	freed, err := m.collectWithin(ctx, 3*time.Second, thorough)
	if errors.Is(err, errStoreBusy) {
		notes.Addf(ctx, "A pull, a build or a start is under way, so space is freed later, or by `sandbox-mcp prune`.")
		return 0, nil
	}
	return freed, err
}

var errStoreBusy = errors.New("the image store is busy")

// collectWithin frees what nothing needs. If it is thorough, that includes what
// can be made again: unpacked images that no sandbox runs, and old kernels.
func (m *Manager) collectWithin(ctx context.Context, patience time.Duration, thorough bool) (freed int64, err error) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	bin, locked := m.path("trash", newID()), false
	freed, err = m.blobs.Collect(waiting, func() (image.Roots, error) {
		locked = true
		u, err := m.findUses(ctx, thorough)
		if err != nil {
			return image.Roots{}, err
		}
		m.dropInterruptedUnpacking()
		return u.Roots, moveInto(bin, m.garbage(u, thorough))
	})
	if !locked && errors.Is(err, context.DeadlineExceeded) {
		err = errStoreBusy
	}
	if locked { // after the unpacked images, since their templates go with them
		idle := template.MaxIdle
		if thorough {
			idle = 0
		}
		freed += template.In(m.Config.Paths.Cache).Collect(idle)
	}
	if hostfs.Exists(bin) {
		freed += hostfs.Allocated(bin)
		_ = hostfs.RemoveAll(bin) // what is left, sweep finds
		m.drivers.Collect()
	}
	return freed, err
}

func moveInto(bin string, paths []string) error {
	for _, path := range paths {
		_ = os.MkdirAll(bin, 0o700)                                                                           // on a full disk the rename fails too
		if err := os.Rename(path, filepath.Join(bin, newID())); err != nil && hostfs.RemoveAll(path) != nil { // the cache may be on another disk
			return err
		}
	}
	return nil
}

// uses is all that must stay.
type uses struct {
	image.Roots
	unpacked  []string // each is part of a folder's name
	dropped   []string
	sandboxes []state.Sandbox
	snapshots []state.Snapshot
}

func (m *Manager) findUses(ctx context.Context, thorough bool) (u uses, err error) {
	var run, named []string // digests
	err = m.store.View(ctx, func(tx state.Tx) error {
		images, err1 := state.Images.All(tx, "")
		snapshots, err2 := state.Snapshots.All(tx, "")
		builds, err3 := state.Builds.All(tx, "")
		u.snapshots = snapshots
		u.sandboxes, err = state.Sandboxes.All(tx, "")
		for _, record := range images {
			named = append(named, record.Digest)
		}
		for _, record := range snapshots {
			named = append(named, record.Digest)
			for _, part := range []*state.Dropped{record.System, record.Workspace} {
				if part != nil {
					named, u.dropped = append(named, part.From.Digest), append(u.dropped, part.ID)
				}
			}
		}
		for _, record := range builds {
			for _, layer := range record.Layers() {
				u.Layers = append(u.Layers, layer.Digest)
			}
		}
		return errors.Join(err, err1, err2, err3)
	})
	if err != nil {
		return u, err
	}
	for _, record := range u.sandboxes {
		run = append(run, record.Digest)
	}
	u.Images = slices.DeleteFunc(slices.Concat(run, named), func(digest string) bool { return digest == "" })
	if !thorough {
		run = append(append(run, named...), scratchImage)
	}
	slices.Sort(run)
	for _, digest := range slices.Compact(run) {
		if img, err := m.image(digest); err == nil && !img.OnHost {
			u.unpacked = append(u.unpacked, img.ChainID)
		} else if err != nil && !errors.Is(err, image.ErrNotFound) {
			return u, err
		}
	}
	spares, err := m.sparesImages(ctx)
	u.unpacked = append(u.unpacked, spares...)
	return u, err
}

// sparesImages names the unpacked images of every server's spares, which may have lost their names since.
func (m *Manager) sparesImages(ctx context.Context) (names []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, id := range namesIn(m.path("sandboxes")) {
		if dir := m.dir(id); hostfs.Exists(dir.SpareMark()) && dir.Running() {
			if plan, err := dir.Plan(ctx); err == nil {
				names = append(names, filepath.Base(plan.Spec.Image))
			} else if ctx.Err() != nil { // any other failure is a spare that is ending
				return nil, err
			}
		}
	}
	return names, nil
}

// garbage lists the folders that nothing uses.
func (m *Manager) garbage(u uses, thorough bool) (paths []string) {
	add := func(dir string, unused func(name string) bool) {
		for _, name := range namesIn(dir) {
			if unused(name) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	add(m.path(unpackedDir), func(name string) bool {
		return !slices.ContainsFunc(u.unpacked, func(used string) bool { return strings.Contains(name, used) })
	})
	add(m.path(scratchDir), func(id string) bool { return !keeper.Dir(m.path(scratchDir, id)).Running() })
	add(m.path(droppedDir), func(id string) bool { return !slices.Contains(u.dropped, id) })
	for _, record := range u.sandboxes { // a restore that was killed before it decided
		decided := filepath.Base(string(m.waitingDir(record, record.Swap)))
		add(string(m.dir(record.ID)), func(name string) bool {
			return strings.HasPrefix(name, waitingPrefix) && (record.Swap == "" || !strings.HasPrefix(name, decided))
		})
	}
	unusedFor := 30 * 24 * time.Hour
	if thorough {
		unusedFor = time.Hour
	}
	return slices.Concat(paths, m.abandonedFolders(u), m.abandonedBases(u), kernel.Unused(m.Config.Paths.Cache, unusedFor))
}

// dropInterruptedUnpacking removes the halves of images that are still wanted, which garbage leaves.
func (m *Manager) dropInterruptedUnpacking() {
	for _, name := range namesIn(m.path(unpackedDir)) {
		if whole, ok := strings.CutSuffix(m.path(unpackedDir, name), ".partial"); ok {
			if lock, err := hostfs.TryLock(whole + ".lock"); err == nil {
				_ = m.discard(whole + ".partial") // the next unpacking does it too
				lock.Close()
			}
		}
	}
}

func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // there may be none
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
