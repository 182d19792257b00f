// Package docker runs sandboxes on a Docker or Podman engine, local or remote,
// through the Engine API. Nothing of this host is mounted there: the agent goes
// as an image, volumes are the engine's, and the link is the container's stdin
// and stdout. Inside, the agent builds the same container as on this host
// (guestagent/boot). Start from Driver; Ledger removes volumes.
package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// Driver implements vm.Driver and vm.ImageLoser.
type Driver struct {
	Agent  agentbin.Agent
	Engine Endpoint
	Ledger Ledger
}

// engineInfo is the part of the Engine API's SystemInfo that is used.
type engineInfo struct {
	OSType, Architecture, CgroupVersion string
	SecurityOptions                     []string
	Rootless                            bool // Podman's way to say it
	MemoryLimit, PidsLimit              bool
	CPUQuota                            bool `json:"CpuCfsQuota"`
}

// prepared holds the vm.Info of each Endpoint that has answered, since Podman is slow to.
var prepared sync.Map

// Prepare implements vm.Driver.
func (d *Driver) Prepare(ctx context.Context) (vm.Info, error) {
	if info, ok := prepared.Load(d.Engine); ok {
		return info.(vm.Info), nil
	}
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer within %v", patience))
	defer cancel()
	e := connect(d.Engine)
	defer e.close()
	about, err := get[engineInfo](ctx, e, "/info")
	if _, refused := errors.AsType[*refusal](err); refused {
		err = e.unreachable(err)
	}
	if err != nil {
		return vm.Info{}, err
	}
	arch := map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[about.Architecture]
	if about.OSType != "linux" || arch != d.Agent.Arch && about.Architecture != d.Agent.Arch {
		return vm.Info{}, fmt.Errorf("sandboxes on the engine at %s are %w: it runs %s on %s, and this program's are linux on %s; use an engine of that kind",
			d.Engine.Host, vm.ErrUnavailable, printable(about.OSType), printable(about.Architecture), d.Agent.Arch)
	}
	info := vm.Info{Accelerated: true, Caveats: []string{"a container shares the kernel of the engine's host"}, Limits: about.limits()}
	if d.Engine.inTheClear() {
		info.Caveats = append(info.Caveats, "the connection to the engine is not protected, and carries files and secrets; use ssh:// or DOCKER_TLS_VERIFY")
	}
	prepared.Store(d.Engine, info)
	return info, nil
}

func (i engineInfo) limits() vm.Limits {
	limits := vm.Limits{CPUs: vm.ByAffinity, Memory: vm.ByWatchdog, Disk: vm.ByWatchdog, Processes: vm.ByRlimit}
	rootless := i.Rootless || slices.Contains(i.SecurityOptions, "name=rootless")
	if rootless && i.CgroupVersion != "2" {
		return limits
	}
	if i.CPUQuota && !rootless {
		limits.CPUs = vm.ByCgroup
	}
	if i.MemoryLimit {
		limits.Memory = vm.ByCgroup
	}
	if i.PidsLimit {
		limits.Processes = vm.ByCgroup
	}
	return limits
}

// Start implements vm.Driver.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	if spec.Virtualization {
		return nil, errors.New(`a container gets no /dev/kvm; with virtualization = true, set isolation = "vm"`)
	}
	lock, err := unix.FcntlInt(spec.Lock.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	m := &machine{engine: connect(d.Engine), lock: os.NewFile(uintptr(lock), "lock"), volumes: wire.Volumes{
		System: wire.EngineSystem, Data: wire.EngineData,
		Limits: wire.Limits{CPUs: spec.CPUs, Memory: spec.Memory, Disk: spec.Disk, KeepCPUs: true, OOMCounter: wire.EngineOOMCounter},
	}}
	binds, err := d.bind(ctx, m, spec)
	if err == nil {
		err = m.run(ctx, d.Agent, newRequest(agentImage(d.Agent), spec, binds))
	}
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}

// bind opens the machine's volumes, names it, and returns how to mount them.
func (d *Driver) bind(ctx context.Context, m *machine, spec vm.Spec) (binds []string, err error) {
	if m.name, err = d.Ledger.open(ctx, m.engine, spec.Dir, vm.DataVolume); err != nil {
		return nil, err
	}
	binds = []string{m.name + ":" + wire.EngineData}
	if spec.Image == "" { // it needs a system volume only for a mount point
		m.volumes.System = wire.EngineData
		return binds, nil
	}
	system, err := d.Ledger.open(ctx, m.engine, spec.Dir, vm.SystemVolume)
	if err != nil {
		return nil, err
	}
	m.volumes.Image = wire.EngineImage
	image, err := redeem(ctx, m.engine, filepath.Join(spec.Image, vm.DataVolume))
	return append(binds, system+":"+wire.EngineSystem, image.Volume+":"+wire.EngineImage+":ro"), err
}

// Lost implements vm.ImageLoser.
func (d *Driver) Lost(ctx context.Context, image string) bool {
	e := connect(d.Engine)
	defer e.close()
	_, err := redeem(ctx, e, filepath.Join(image, vm.DataVolume))
	return errors.Is(err, errVolumeLost)
}
