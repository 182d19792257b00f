//go:build linux

// Package container runs sandboxes in Linux namespaces, with no root and
// nothing installed. It only starts the agent in them; the agent builds the
// root file system and confines itself (guestagent/boot).
package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/limit"
)

// Driver implements vm.Driver and vm.HostImager.
type Driver struct {
	Agent      agentbin.Agent
	CacheDir   string
	Toolchains []string // shown read-only beside the host image
}

func startedByRoot() bool { return os.Geteuid() == 0 }

// own gives a file to the container's root.
func own(path string) error {
	if !startedByRoot() {
		return nil
	}
	return os.Lchown(path, proc.FirstID, proc.FirstID)
}

// Prepare implements vm.Driver.
func (d *Driver) Prepare(context.Context) (vm.Info, error) {
	info := vm.Info{Accelerated: true, Caveats: []string{"a container shares the host's kernel"}, Limits: limit.Means()}
	if info.Limits.Processes != vm.ByCgroup {
		info.Limits.Processes = vm.ByRlimit
	}
	if !startedByRoot() {
		info.Caveats = append(info.Caveats, "only one user id is mapped, so file owners are flattened")
	}
	return info, nil
}

// Start implements vm.Driver.
func (d *Driver) Start(_ context.Context, spec vm.Spec) (vm.Machine, error) {
	if spec.Virtualization {
		return nil, errors.New(`a container gets no /dev/kvm; with virtualization = true, set isolation = "vm"`)
	}
	volumes, err := d.volumes(spec)
	if err != nil {
		return nil, err
	}
	program, err := d.Agent.Sealed()
	if err != nil {
		return nil, err
	}
	process, err := limit.StartProcess(&exec.Cmd{
		Path: "/proc/self/fd/5", Args: []string{"sandbox-agent", "container"}, Env: []string{"GOMAXPROCS=1"}, Dir: "/",
		ExtraFiles: []*os.File{program}, SysProcAttr: namespaces(),
	}, spec, volumes)
	if err != nil {
		return nil, fmt.Errorf("containers are %w: %w; %s", vm.ErrUnavailable, err, wire.NamespaceAdvice)
	}
	return process, nil
}

func (d *Driver) volumes(spec vm.Spec) (v wire.Volumes, err error) {
	v = wire.Volumes{
		System: filepath.Join(spec.Dir, vm.SystemVolume), Data: filepath.Join(spec.Dir, vm.DataVolume),
		SingleID: !startedByRoot(),
	}
	for _, dir := range []string{v.System, v.Data} {
		if err := errors.Join(os.MkdirAll(dir, 0o755), own(dir)); err != nil {
			return v, fmt.Errorf("make a volume: %w", err)
		}
	}
	if spec.Image == "" {
		return v, nil
	}
	v.Image = filepath.Join(spec.Image, vm.DataVolume)
	if v.HostTrees, err = useHostImage(spec.Image); errors.Is(err, fs.ErrNotExist) {
		return v, nil
	}
	v.Toolchains = d.Toolchains
	return v, err
}

func namespaces() *syscall.SysProcAttr {
	var ids []syscall.SysProcIDMap
	if startedByRoot() {
		ids = []syscall.SysProcIDMap{{HostID: proc.FirstID, Size: proc.IDCount}}
	}
	return proc.Namespaces(ids, ids)
}
