// Package limit holds a machine that is a tree of host processes to its CPUs,
// memory, disk and number of processes. It uses cgroups, v2 or v1, where it may
// make them below its own, and leaves the rest to the agent (guestagent/watchdog).
// A driver calls Means in Prepare and StartProcess in Start.
package limit

import (
	"os"
	"os/exec"
	"slices"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// Headroom is how many more processes a machine's cgroup allows than its commands may have.
const Headroom = 64

// Process is a machine within limits.
type Process struct {
	*vm.Process
	group *group
}

// StartProcess is vm.StartProcess within the limits of spec. It may add one
// descriptor after cmd.ExtraFiles.
func StartProcess(cmd *exec.Cmd, spec vm.Spec, volumes wire.Volumes) (*Process, error) {
	volumes.Limits = forAgent(spec)
	if g := newGroup(spec); g != nil {
		inGroup := *cmd
		process, err := g.start(&inGroup, spec.Lock, volumes)
		if err == nil {
			return &Process{process, g}, nil
		}
		g.remove() // if the group was not at fault, the error comes again
	}
	return StartWithoutCgroups(cmd, spec, volumes)
}

func forAgent(spec vm.Spec) wire.Limits {
	return wire.Limits{CPUs: spec.CPUs, Memory: spec.Memory, Disk: spec.Disk, KeepCPUs: true}
}

// StartWithoutCgroups leaves every limit to the agent, as AgentMeans says.
func StartWithoutCgroups(cmd *exec.Cmd, spec vm.Spec, volumes wire.Volumes) (*Process, error) {
	volumes.Limits = forAgent(spec)
	process, err := vm.StartProcess(cmd, spec.Lock, volumes)
	if err != nil {
		return nil, err
	}
	return &Process{Process: process}, nil
}

// Stop implements vm.Machine.
func (p *Process) Stop() {
	p.Process.Stop()
	if p.group != nil {
		p.group.remove()
	}
}

// inherit gives cmd one more file, and returns the descriptor that it will be.
func inherit(cmd *exec.Cmd, f *os.File) int {
	const first = 5 // see vm.StartProcess
	cmd.ExtraFiles = append(slices.Clip(cmd.ExtraFiles), f)
	return first + len(cmd.ExtraFiles) - 1
}
