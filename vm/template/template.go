// Package template keeps saved machines in the cache, for later ones to start
// from. It decides when one can be trusted and when it goes; what is in one is
// its driver's business. Any number of processes share a Store. Start from Key.
//
// A template is a folder named for its key. It is in use while its memory file
// is locked, and was last used at the folder's modification time.
package template

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sandbox-mcp/internal/hostfs"
)

const (
	memoryFile   = "memory"
	manifestFile = "manifest.json"
	// Patience is far more than a machine takes to answer from a template.
	Patience = 20 * time.Second
	// rejectionTime is how long machines boot cold after a template has failed to save or start, as the next would too.
	rejectionTime = time.Hour
)

// Store is the folder of templates.
type Store string

// In returns the store in a cache folder.
func In(cacheDir string) Store { return Store(filepath.Join(cacheDir, "templates")) }

// Key is all that a template depends on.
type Key struct {
	Store Store
	facts []string
	files []Stamp
}

// With returns a key that also depends on a fact, and on files staying as they are.
func (k Key) With(fact string, files ...string) Key {
	k.facts, k.files = append(slices.Clip(k.facts), fact), slices.Clip(k.files)
	for _, path := range files {
		stamp, _ := StampOf(path) // one that is missing never holds
		k.files = append(k.files, stamp)
	}
	return k
}

func (k Key) dir() string {
	return filepath.Join(string(k.Store), fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %v", k.facts, k.files))))
}

// Template is an intact template, in use until it is closed.
type Template struct {
	Dir    string
	Memory *os.File
}

// Open returns the template or else, once no other process is making it, a
// draft of it. It returns neither if there can be none for now.
func (k Key) Open(ctx context.Context) (*Template, *Draft) {
	dir := k.dir()
	if t := open(ctx, dir); t != nil {
		return t, nil
	}
	lock, err := hostfs.Lock(ctx, dir+".lock")
	if err != nil {
		return nil, nil
	}
	if t := open(ctx, dir); t != nil || rejected(dir) {
		lock.Close()
		return t, nil
	}
	d := &Draft{key: k, lock: lock}
	if d.Dir, err = os.MkdirTemp(string(k.Store), filepath.Base(dir)+".partial-"); err == nil {
		d.Memory, err = os.OpenFile(filepath.Join(d.Dir, memoryFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		d.Close()
		return nil, nil
	}
	return nil, d
}

func open(ctx context.Context, dir string) *Template {
	if !hostfs.Exists(dir) {
		return nil
	}
	memory, err := hostfs.LockShared(ctx, filepath.Join(dir, memoryFile))
	if err != nil {
		return nil
	}
	if !intact(dir) {
		memory.Close()
		return nil
	}
	_ = os.Chtimes(dir, time.Time{}, time.Now()) // at worst it is collected early
	return &Template{Dir: dir, Memory: memory}
}

// intact reports whether the template's own files, and those that it was made from, are unchanged.
func intact(dir string) bool {
	var files []Stamp
	manifest, err := os.ReadFile(filepath.Join(dir, manifestFile))
	return err == nil && json.Unmarshal(manifest, &files) == nil && len(files) > 0 &&
		!slices.ContainsFunc(files, func(s Stamp) bool { return !s.Holds() })
}

func rejected(dir string) bool {
	info, err := os.Stat(dir + ".rejected")
	return err == nil && time.Since(info.ModTime()).Abs() < rejectionTime
}

// Close ends this use.
func (t *Template) Close() { t.Memory.Close() }

// Reject drops a template that did not start. Machines that run on it keep its memory.
func (t *Template) Reject() { reject(t.Dir) }

func reject(dir string) {
	_ = os.WriteFile(dir+".rejected", nil, 0o600) // at worst the next start tries again
	os.RemoveAll(dir)
}

// Draft is a template being made: fill Memory, add any files to Dir, and Commit.
type Draft struct {
	Dir    string
	Memory *os.File

	key  Key
	lock *os.File
}

// Commit publishes the template in place of any damaged one, and collects others to make room.
func (d *Draft) Commit() error {
	dir := d.key.dir()
	entries, err := os.ReadDir(d.Dir)
	if err != nil {
		return err
	}
	files := slices.Clone(d.key.files)
	for _, entry := range entries {
		stamp, err := settle(filepath.Join(d.Dir, entry.Name()))
		if err != nil {
			return err
		}
		stamp.Path = filepath.Join(dir, entry.Name())
		files = append(files, stamp)
	}
	manifest, _ := json.Marshal(files) // plain data
	if err := errors.Join(hostfs.WriteFile(filepath.Join(d.Dir, manifestFile), manifest), os.RemoveAll(dir)); err != nil {
		return err
	}
	if err := os.Rename(d.Dir, dir); err != nil {
		return err
	}
	d.key.Store.Collect(MaxIdle)
	return nil
}

// settle puts a file on stable storage, so that its stamp vouches for it even after a power cut.
func settle(path string) (Stamp, error) {
	f, err := os.Open(path)
	if err != nil {
		return Stamp{}, err
	}
	defer f.Close()
	if err := f.Sync(); err != nil {
		return Stamp{}, err
	}
	return StampOf(path)
}

// Reject says that the machine could not be saved.
func (d *Draft) Reject() { reject(d.key.dir()) }

// Close drops the draft, unless it was committed.
func (d *Draft) Close() {
	d.Memory.Close()
	os.RemoveAll(d.Dir)
	d.lock.Close()
}
