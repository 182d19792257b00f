package sandbox

import (
	"context"
	"errors"
	"os"
	"slices"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/sandbox/keeper"
)

// Attended reports whether a server has a client, in any project.
func (m *Manager) Attended() bool {
	return slices.ContainsFunc(namesIn(m.path("projects")), func(project string) bool {
		return hostfs.Held(keeper.ProjectDir(m.path("projects", project)).ClientsLock())
	})
}

// Erase destroys every sandbox of every project, and then removes the state folder.
func (m *Manager) Erase(ctx context.Context) error {
	boxes, err := m.ListAll(ctx)
	for _, box := range boxes {
		// A child may have gone with its parent.
		if failure := m.Project(box.Project).Destroy(ctx, box.Name, true); !errors.Is(failure, ErrNoSandbox) {
			err = errors.Join(err, failure)
		}
	}
	spares, _ := os.ReadDir(m.path("sandboxes")) // there may be none
	for _, spare := range spares {
		if spare.IsDir() {
			err = errors.Join(err, m.dir(spare.Name()).Stop(ctx))
		}
	}
	if err != nil {
		return err
	}
	m.chores.Wait()
	m.drivers.Erase()
	return hostfs.RemoveAll(m.path())
}
