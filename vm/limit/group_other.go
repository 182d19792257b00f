//go:build !linux

package limit

import (
	"errors"
	"os"
	"os/exec"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// Means says how StartProcess enforces each limit on this host.
func Means() vm.Limits { return AgentMeans() }

// AgentMeans says how the agent enforces each limit by itself.
func AgentMeans() vm.Limits {
	return vm.Limits{CPUs: vm.NotEnforced, Memory: vm.NotEnforced, Disk: vm.ByWatchdog, Processes: vm.ByWatchdog}
}

// group is never made, since only Linux has cgroups.
type group struct{}

func newGroup(vm.Spec) *group { return nil }

func (*group) remove() {}

func (*group) start(*exec.Cmd, *os.File, wire.Volumes) (*vm.Process, error) {
	return nil, errors.ErrUnsupported
}
