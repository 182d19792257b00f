//go:build slow && linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/go-cmp/cmp"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/state"
)

// Where the calls keep files: a folder on each volume, and one that syncs fill.
const (
	crashWorkspace = "/workspace/kept/"
	crashSystem    = "/opt/kept/"
	crashSynced    = "synced"
)

// crashFiles has the SHA-256 of each path.
type crashFiles map[string]string

func (f crashFiles) with(more crashFiles) crashFiles {
	all := crashFiles{}
	maps.Copy(all, f)
	maps.Copy(all, more)
	return all
}

func (f crashFiles) under(folder string) crashFiles {
	part := f.with(nil)
	maps.DeleteFunc(part, func(path, _ string) bool { return !strings.HasPrefix(path, folder) })
	return part
}

// crashOutcome is the acknowledged files of a sandbox or a snapshot. A call that was cut short took effect wholly or not at all.
type crashOutcome struct {
	holds  crashFiles
	orElse []crashFiles
}

func (o *crashOutcome) settle(found crashFiles) error {
	if !slices.ContainsFunc(append(o.orElse, o.holds), func(f crashFiles) bool { return maps.Equal(f, found) }) {
		return fmt.Errorf("its files are not the acknowledged ones, nor any of %d other outcomes (-want +got):\n%s", len(o.orElse), cmp.Diff(o.holds, found))
	}
	o.holds, o.orElse = found, nil
	return nil
}

type crashBox struct {
	name           string
	spawns, isCopy bool

	turn   sync.RWMutex // exclusive for calls that replace or copy its files
	owners atomic.Int64 // odd while turn is exclusive
	crashOutcome
	leastSpawned, mostSpawned int64
	mayBePaused               bool
}

func (b *crashBox) share() (done func()) {
	b.turn.RLock()
	return b.turn.RUnlock
}

func (b *crashBox) own() (done func()) {
	b.turn.Lock()
	b.owners.Add(1)
	return func() {
		b.owners.Add(1)
		b.turn.Unlock()
	}
}

// intrude is for calls that leave the kept files alone. They race with every
// other, and may fail if one stops or pauses the sandbox meanwhile.
func (b *crashBox) intrude() (excuse func(string) bool, done func()) {
	if b.isCopy { // a clone needs its name free
		return nil, b.share()
	}
	before := b.owners.Load()
	return func(string) bool { return before%2 == 1 || b.owners.Load() != before }, func() {}
}

// kept returns what outlasts the system volume.
func (b *crashBox) kept(wipeWorkspace bool) crashFiles {
	if wipeWorkspace {
		return crashFiles{}
	}
	return b.holds.under(crashWorkspace)
}

type crashSnapshot struct {
	name string

	turn         sync.Mutex
	crashOutcome        // holds is nil if there is no such snapshot
	proven       string // the digest and the files that were last compared
}

type crashModel struct {
	snapshots    []*crashSnapshot
	acknowledged map[string]bool       // every path ever; any other may be whole, partial or missing
	saved        map[string]bool       // the digests of all that the synced folder has held
	seeds        map[string]crashFiles // by a snapshot's digest, the system that `reset` goes back to
}

func newCrashModel() crashModel {
	return crashModel{[]*crashSnapshot{{name: "one"}, {name: "two"}}, map[string]bool{}, map[string]bool{}, map[string]crashFiles{}}
}

func (w *crashWorld) acknowledge(box *crashBox, files crashFiles) {
	w.locked(func() {
		box.holds = box.holds.with(files)
		for path := range files {
			w.model.acknowledged[path] = true
		}
	})
}

func (w *crashWorld) stateDir(parts ...string) string {
	return filepath.Join(append([]string{w.home.Dir, "state"}, parts...)...)
}

func (w *crashWorld) store() *state.Store { return state.Open(w.stateDir()) }
func (w *crashWorld) key(name string) state.Key {
	return state.Key{Project: w.home.Project, Name: name}
}

func (w *crashWorld) noteSeed(s *crashSnapshot) error {
	record, err := state.Snapshots.Read(w.t.Context(), w.store(), w.key(s.name))
	w.locked(func() { w.model.seeds[record.Digest] = s.holds.under(crashSystem) })
	if errors.Is(err, state.ErrNotFound) && len(s.orElse) > 0 { // its deletion was cut short
		return nil
	}
	return err
}

func (w *crashWorld) seedOf(box *crashBox) (seed crashFiles, _ error) {
	record, err := state.Sandboxes.Read(w.t.Context(), w.store(), w.key(box.name))
	w.locked(func() { seed = w.model.seeds[record.Digest] })
	return seed, err
}

// filesOf returns a sandbox's acknowledged files, and its synced ones.
func (w *crashWorld) filesOf(c *client, sandbox string) (kept, synced crashFiles, _ error) {
	command := fmt.Sprintf("find %s %s /workspace/%s/ -type f -exec sha256sum {} +", crashWorkspace, crashSystem, crashSynced)
	r, err := testkit.Succeeded(c.try(w.t.Context(), "exec", args{"sandbox": sandbox, "command": command}))
	if err != nil {
		return nil, nil, fmt.Errorf("the next call: %w", err)
	}
	w.tell("notes of %s: %q", sandbox, r.Notes)
	found := crashFiles{}
	for line := range strings.Lines(r.Stdout) {
		digest, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
		found[path] = digest
	}
	synced = found.under("/workspace/" + crashSynced)
	maps.DeleteFunc(found, func(path, _ string) bool { return !w.model.acknowledged[path] })
	return found, synced, nil
}

func (w *crashWorld) checkBox(c *client, box *crashBox) error {
	if box.mayBePaused {
		if _, err := testkit.Succeeded(c.try(w.t.Context(), "resume", args{"sandbox": box.name})); err != nil {
			return err
		}
		box.mayBePaused = false
	}
	kept, synced, err := w.filesOf(c, box.name)
	if err == nil {
		err = errors.Join(box.settle(kept), w.checkSync(c, box, synced))
	}
	if err != nil {
		return fmt.Errorf("sandbox %s: %w", box.name, err)
	}
	return nil
}

// checkSync wants a sandbox that has a sync to have every save, and nothing else in that folder.
func (w *crashWorld) checkSync(c *client, box *crashBox, synced crashFiles) error {
	record, err := state.Sandboxes.Read(w.t.Context(), w.store(), w.key(box.name))
	if err != nil || len(record.Syncs) == 0 {
		return err
	}
	want := crashFiles{}
	for _, name := range crashNames(record.Syncs[0].Host) {
		text, err := os.ReadFile(filepath.Join(record.Syncs[0].Host, name))
		if err != nil {
			return err
		}
		want[record.Syncs[0].Guest+"/"+name] = crashDigest(string(text))
	}
	for path, digest := range synced {
		if digest != want[path] && w.model.saved[digest] {
			if err := w.settleConflict(c, box, record.Syncs[0], filepath.Base(path)); err != nil {
				return err
			}
			_, again, err := w.filesOf(c, box.name)
			if err != nil {
				return err
			}
			synced[path] = again[path]
		}
	}
	if diff := cmp.Diff(want, synced); diff != "" {
		return fmt.Errorf("its synced folder is not the host's (-want +got):\n%s", diff)
	}
	return nil
}

// settleConflict is for a save that arrived unrecorded as its sandbox ended, and was saved over since.
// It cannot be told from the sandbox's own edit, so sync must name it, and an upload must mend it.
func (w *crashWorld) settleConflict(c *client, box *crashBox, sync state.Sync, name string) error {
	r, err := testkit.Succeeded(c.try(w.t.Context(), "sync_start", args{"sandbox": box.name, "local_dir": sync.Host, "sandbox_dir": sync.Guest}))
	if err != nil {
		return err
	}
	if !strings.Contains(r.Text, name) {
		return fmt.Errorf("%s is an old save, and sync does not report it: %v", name, r)
	}
	w.tally["sync conflicts"]++
	_, err = testkit.Succeeded(c.try(w.t.Context(), "upload",
		args{"sandbox": box.name, "local_path": filepath.Join(sync.Host, name), "sandbox_path": sync.Guest + "/" + name}))
	return err
}

// checkSnapshots restores those that have changed. That the others' blobs are whole, checkBlobs shows.
func (w *crashWorld) checkSnapshots(c *client) error {
	for _, s := range w.model.snapshots {
		record, err := state.Snapshots.Read(w.t.Context(), w.store(), w.key(s.name))
		mayBeGone := slices.ContainsFunc(append(s.orElse, s.holds), func(f crashFiles) bool { return f == nil })
		switch {
		case errors.Is(err, state.ErrNotFound) && mayBeGone:
			s.crashOutcome, err = crashOutcome{}, nil
		case err == nil && s.holds == nil && len(s.orElse) == 0:
			err = errors.New("it was deleted, and has come back")
		case err == nil:
			err = w.prove(c, s, record.Digest)
		}
		if err != nil {
			return fmt.Errorf("snapshot %s: %w", s.name, err)
		}
	}
	return nil
}

func (w *crashWorld) prove(c *client, s *crashSnapshot, digest string) error {
	if s.proven == fmt.Sprint(digest, s.holds) && len(s.orElse) == 0 {
		return nil
	}
	if _, err := testkit.Succeeded(c.try(w.t.Context(), "restore", args{"sandbox": "probe", "snapshot_name": s.name, "workspace": true})); err != nil {
		return err
	}
	found, _, err := w.filesOf(c, "probe")
	if err != nil {
		return err
	}
	s.proven = fmt.Sprint(digest, found)
	return s.settle(found)
}

// checkBudget wants the budget to be the sum of the children, and those to be the ones that run.
func (w *crashWorld) checkBudget(c *client, box *crashBox) error {
	if !box.spawns {
		return nil
	}
	r, err := testkit.Succeeded(c.try(w.t.Context(), "children", args{"parent": box.name}))
	if err != nil {
		return err
	}
	var family struct {
		Children []struct {
			State        string
			CPUs, Memory int64
		}
		Budget map[string]struct{ Used, Limit int64 }
	}
	if err := json.Unmarshal(r.Structured, &family); err != nil {
		return err
	}
	total := family.Budget["total"].Used
	sums := map[string]int64{"total": min(max(total, box.leastSpawned), box.mostSpawned)}
	for _, child := range family.Children {
		if child.State == "running" {
			sums["concurrent"]++
			sums["cpus"] += child.CPUs
			sums["memory"] += child.Memory
		}
	}
	for _, name := range []string{"total", "concurrent", "cpus", "memory"} {
		if share := family.Budget[name]; share.Used != sums[name] || share.Used > share.Limit || share.Limit == 0 {
			return fmt.Errorf("the budget %q of %s should have %d used, but %v", name, box.name, sums[name], r)
		}
	}
	box.leastSpawned, box.mostSpawned = total, total
	return nil
}
