package sandbox

import (
	"context"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/vm"
)

// abandonedFolders lists what a killed process left of a sandbox that it was making or
// destroying. A folder with work in it stays, since it may be the record that was lost.
func (m *Manager) abandonedFolders(u uses) (paths []string) {
	recorded := map[string]bool{}
	for _, record := range u.sandboxes {
		recorded[record.ID] = true
		if system := m.dir(record.ID).Volume(vm.SystemVolume); record.Destroyed && hostfs.Exists(system) {
			paths = append(paths, system)
		}
	}
	for _, id := range namesIn(m.path("sandboxes")) {
		if dir := m.dir(id); !recorded[id] && dir.Unused() {
			paths = append(paths, string(dir))
		}
	}
	return paths
}

// abandonedBases lists the bases of snapshots that were replaced, deleted or never finished.
func (m *Manager) abandonedBases(u uses) (paths []string) {
	digests := map[string]string{} // by folder
	for _, s := range u.snapshots {
		digests[m.Project(s.Project).snapshotBases(s.Name)] = s.Digest
	}
	for _, project := range namesIn(m.path("projects")) {
		all := m.path("projects", project, "snapshot-bases")
		for _, name := range namesIn(all) {
			bases := filepath.Join(all, name)
			if digests[bases] == "" {
				paths = append(paths, bases)
				continue
			}
			for _, digest := range namesIn(bases) {
				if digest != digests[bases] {
					paths = append(paths, filepath.Join(bases, digest))
				}
			}
		}
	}
	return paths
}

// sweepSeats removes the seats of sandboxes that have stopped.
func (m *Manager) sweepSeats() {
	if len(m.seats("")) == 0 {
		return
	}
	if lock, err := hostfs.Lock(context.Background(), m.path("seats.lock")); err == nil {
		defer lock.Close()
		m.taken(m.seats(""))
	}
}
