// Package sandbox is the life of sandboxes as a server sees it: making,
// finding, restarting and removing them, their images, and the warm pool.
// Start from Manager, whose Project gives a Caller for each sandbox. What
// happens while a sandbox runs is package keeper's.
//
// Locks are taken in this order: a name's, the image store's, a keeper's, the state file's.
package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm/drivers"
)

const imagesDir = "images"

// Manager is one process's view of the state folder. Other processes share that folder as peers.
type Manager struct {
	Config *config.Config

	store   *state.Store
	blobs   *image.Store
	drivers drivers.Options
	pool    pool
	runs    runQueue
	// measured is the memory that the host's sandboxes use.
	measured measurement
	chores   sync.WaitGroup
}

// NewManager touches nothing on disk.
func NewManager(c *config.Config) *Manager {
	m := &Manager{
		Config: c, store: state.Open(c.Paths.State),
		drivers: drivers.Options{
			CacheDir: c.Paths.Cache, StateDir: c.Paths.State, KernelPackage: c.Kernel,
			Toolchains: c.Host.Toolchains, Private: []string{c.Paths.State, c.Paths.File},
		},
	}
	m.blobs = image.Open(m.path(imagesDir))
	return m
}

func (m *Manager) path(parts ...string) string {
	return filepath.Join(append([]string{m.Config.Paths.State}, parts...)...)
}

func (m *Manager) dir(id string) keeper.Dir { return keeper.Dir(m.path("sandboxes", id)) }

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// discard takes path away at once, and frees its space in the background.
func (m *Manager) discard(path string) error {
	trash := m.path("trash", newID())
	if os.MkdirAll(filepath.Dir(trash), 0o700) != nil { // as on a full disk
		return hostfs.RemoveAll(path)
	}
	if err := os.Rename(path, trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	m.chores.Go(func() {
		_ = hostfs.RemoveAll(trash) // what is left, sweep finds
		m.drivers.Collect()
	})
	return nil
}

// sweep removes what killed processes left, and what nothing needs.
func (m *Manager) sweep() {
	m.sweepLeftovers()
	m.sweepSeats()
	_, _ = m.collectWithin(context.Background(), time.Minute, false) // the next server tries again
}

// sweepLeftovers removes trash, and spares with no keeper.
func (m *Manager) sweepLeftovers() {
	trash, _ := os.ReadDir(m.path("trash"))
	for _, entry := range trash {
		_ = hostfs.RemoveAll(m.path("trash", entry.Name())) // another process may be at it too
	}
	go m.drivers.Collect() // an engine that is away must hold up nothing
	dirs, _ := os.ReadDir(m.path("sandboxes"))
	for _, entry := range dirs {
		// The mark is read twice, since a spare may be claimed, used and stopped after the first look.
		if dir := m.dir(entry.Name()); hostfs.Exists(dir.SpareMark()) && !dir.Running() && hostfs.Exists(dir.SpareMark()) {
			_ = m.discard(string(dir))
		}
	}
}

// Close ends the spares, and waits for the background removals unless ctx ends first.
func (m *Manager) Close(ctx context.Context) {
	m.pool.close()
	done := make(chan struct{})
	go func() {
		m.chores.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
