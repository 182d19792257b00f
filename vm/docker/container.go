package docker

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/limit"
)

// containerRequest is the part of the Engine API's ContainerCreate that is used.
type containerRequest struct {
	Image                                   string
	Entrypoint                              []string
	User, StopSignal                        string
	Labels                                  map[string]string
	OpenStdin, StdinOnce                    bool
	AttachStdin, AttachStdout, AttachStderr bool
	HostConfig                              hostConfig
}

type hostConfig struct {
	AutoRemove, ReadonlyRootfs   bool
	NetworkMode                  string
	Binds                        []string // of named volumes only
	CapDrop, CapAdd, SecurityOpt []string
	LogConfig                    struct{ Type string }
	Memory, MemorySwap           int64
	CPUPeriod                    int      `json:"CpuPeriod,omitempty"`
	CPUQuota                     int      `json:"CpuQuota,omitempty"`
	PidsLimit                    int      `json:",omitempty"`
	Ulimits                      []ulimit `json:",omitempty"`
}

type ulimit struct {
	Name       string
	Soft, Hard int64
}

// newRequest describes a machine's container. Its first process needs the
// capabilities for a moment, to make the namespaces that the agent runs in, and
// engines choose their seccomp rules by them. Their AppArmor and SELinux
// profiles refuse every mount, even one in those namespaces.
func newRequest(image string, spec vm.Spec, binds []string) containerRequest {
	const period = 100_000 // microseconds
	r := containerRequest{
		Image: image, Entrypoint: []string{agentPath, wire.EngineArgument, strconv.FormatInt(spec.Memory, 10)},
		User: "0:0", StopSignal: "SIGKILL", Labels: map[string]string{label: "machine"},
		// When the keeper goes, stdin ends, the agent exits and the engine removes the container.
		OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
		HostConfig: hostConfig{
			AutoRemove: true, ReadonlyRootfs: true, NetworkMode: "none", Binds: binds,
			CapDrop: []string{"ALL"}, CapAdd: []string{"SYS_ADMIN", "SYS_CHROOT", "CHOWN", "SETUID", "SETGID", "SETFCAP"},
			SecurityOpt: []string{"no-new-privileges", "apparmor=unconfined", "label=disable"},
			Memory:      spec.Memory, MemorySwap: spec.Memory, CPUPeriod: period, CPUQuota: spec.CPUs * period,
		},
	}
	r.HostConfig.LogConfig.Type = "none" // stdout is the link, secrets and all
	if spec.MaxProcesses > 0 {
		r.HostConfig.PidsLimit = spec.MaxProcesses + limit.Headroom
	}
	return r
}

// askForLess changes what made the engine fail with err, if the sandbox holds its limits without it.
func (c *hostConfig) askForLess(err error) (changed bool) {
	switch {
	case says(err, "rlimit") && c.Ulimits == nil: // the engine's defaults are above what it may grant
		c.Ulimits = []ulimit{ownLimit("nofile", unix.RLIMIT_NOFILE), ownLimit("nproc", unix.RLIMIT_NPROC)}
	case says(err, "cpu") && c.CPUQuota != 0: // systemd seldom delegates that controller to a rootless one
		c.CPUPeriod, c.CPUQuota = 0, 0
	default:
		return false
	}
	return true
}

func ownLimit(name string, resource int) ulimit {
	var own unix.Rlimit
	_ = unix.Getrlimit(resource, &own) // fails only for an unknown resource
	most := int64(min(own.Max, 1<<20))
	return ulimit{name, most, most}
}

// removeContainer kills a container, if there is one of that name, and waits until it has gone.
func (e *engine) removeContainer(ctx context.Context, name string) error {
	const patience = 20 * time.Second
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		// The engine may be removing it too, and then refuses.
		err := e.remove(ctx, "/containers/"+name+"?force=1")
		if !hasStatus(err, http.StatusConflict) && !hasStatus(err, http.StatusInternalServerError) || time.Since(start) > patience {
			return err
		}
	}
}
