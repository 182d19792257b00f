package sandbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// State is where a sandbox is in its life.
type State string

// The states of a sandbox.
const (
	Running   State = "running"
	Paused    State = "paused"
	Stopped   State = "stopped"
	Workspace State = "workspace" // destroyed, but for its workspace
)

// Summary describes a sandbox without disturbing it.
type Summary struct {
	Name      string           `json:"name"`
	State     State            `json:"state"`
	Isolation config.Isolation `json:"isolation"`
	Driver    drivers.Name     `json:"driver"`
	Image     string           `json:"image,omitempty"`
	CPUs      int              `json:"cpus,omitempty"`
	Memory    int64            `json:"memory,omitempty"`
	Forwards  []state.Forward  `json:"forwards,omitempty"`
	Project   string           `json:"project"`
	Parent    string           `json:"parent,omitempty"`  // of a child
	Expires   *time.Time       `json:"expires,omitempty"` // likewise
}

func (m *Manager) summarize(record state.Sandbox) Summary {
	driver := drivers.Name(record.Driver)
	s := Summary{Name: record.Name, State: Workspace, Isolation: driver.Isolation(), Driver: driver, Project: record.Project}
	if record.Destroyed {
		return s
	}
	shape := m.Config.ShapeFor(record.Name)
	s.State, s.Image, s.Forwards = Stopped, record.Image, record.Forwards
	s.CPUs, s.Memory = cmp.Or(record.CPUs, shape.CPUs), cmp.Or(record.Memory, int64(shape.Memory))
	if dir := m.dir(record.ID); dir.Paused() {
		s.State = Paused
	} else if dir.Running() {
		s.State = Running
	}
	if record.Child != nil {
		s.Parent, s.Expires = record.Child.Parent, &record.Child.Expires
	}
	return s
}

// ListAll lists the sandboxes of every project.
func (m *Manager) ListAll(ctx context.Context) ([]Summary, error) { return m.list(ctx, "") }

// List lists the project's sandboxes.
func (p *Project) List(ctx context.Context) ([]Summary, error) { return p.list(ctx, p.Dir) }

func (m *Manager) list(ctx context.Context, project string) ([]Summary, error) {
	records, err := state.Sandboxes.List(ctx, m.store, project)
	records = slices.DeleteFunc(records, m.isDeadChild)
	summaries := make([]Summary, len(records))
	for i, record := range records {
		summaries[i] = m.summarize(record)
	}
	return summaries, err
}

// DiskUsed returns the bytes that a sandbox's own volumes take on the host.
func (p *Project) DiskUsed(ctx context.Context, name string) (int64, error) {
	record, err := p.record(ctx, name)
	if err != nil {
		return 0, err
	}
	return hostfs.Allocated(string(p.dir(record.ID))), nil
}

// Tier returns the driver that a new sandbox gets, and what it is like on this host.
func (m *Manager) Tier(ctx context.Context) (drivers.Name, vm.Info, error) {
	name, err := m.drivers.Choose(ctx, m.Config.Isolation)
	if err != nil {
		return "", vm.Info{}, err
	}
	_, info, err := m.prepare(ctx, name)
	return name, info, err
}
