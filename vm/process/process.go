// Package process runs a sandbox as ordinary processes of the host, with the
// host's own programs: under Landlock and seccomp on Linux, under Seatbelt on
// macOS, or unconfined. Start from Driver.
//
// The keeper starts a warden, which is this binary again. The warden stays
// outside the confinement, starts the agent inside it, and ends every process
// of the sandbox when either the agent or the keeper goes.
package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/limit"
)

// Driver implements vm.Driver and vm.HostImager. Its program must pass its arguments to Main.
type Driver struct {
	Unconfined bool
	Toolchains []string // readable, besides the system's folders
	Private    []string // never readable, even below those

	landlockVersion int // tests use less than the kernel has
}

// hostRoot is the only image there is.
const hostRoot = "/"

// HostImage implements vm.HostImager.
func (d *Driver) HostImage(context.Context) (string, error) { return hostRoot, nil }

// HostEnv implements vm.HostImager.
func (d *Driver) HostEnv() []string {
	if d.Unconfined {
		everywhere := filepath.SplitList(os.Getenv("PATH"))
		return []string{"PATH=" + vm.HostPath(nil, everywhere)}
	}
	return []string{"PATH=" + vm.HostPath(programFolders(), d.Toolchains), "GIT_CONFIG_NOSYSTEM=1"} // git stops at a file that it may not read
}

// Prepare implements vm.Driver.
func (d *Driver) Prepare(context.Context) (vm.Info, error) {
	const paths = "commands have no /workspace: they start in that folder, which is $WORKSPACE, so use relative paths in them"
	if d.Unconfined {
		return vm.Info{Accelerated: true, Limits: limit.AgentMeans(), Caveats: []string{"nothing is isolated: commands have all your rights, files and network", paths}}, nil
	}
	if err := checkHost(); err != nil {
		return vm.Info{}, fmt.Errorf("isolation process is %w: %w", vm.ErrUnavailable, err)
	}
	return vm.Info{Accelerated: true, Limits: limit.Means(), Caveats: []string{
		"it runs the host's programs on the host's kernel, as you", paths,
		"only that folder, $HOME and $TMPDIR can be written, not /tmp",
		"only programs that honour $HTTPS_PROXY reach the network",
	}}, nil
}

// Start implements vm.Driver.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	switch _, err := d.Prepare(ctx); {
	case err != nil:
		return nil, err
	case spec.Image != hostRoot:
		return nil, wire.NotNative("run images")
	case spec.Virtualization:
		return nil, wire.NotNative("offer virtualization")
	}
	p, err := d.plan(spec)
	if err != nil {
		return nil, fmt.Errorf("make the sandbox's folders: %w", err)
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("open the sandbox's proxy: %w", err)
	}
	defer listener.Close()
	p.ProxyPort = listener.Addr().(*net.TCPAddr).Port
	proxy, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer proxy.Close()
	return startWarden(p, spec, proxy)
}

func (d *Driver) plan(spec vm.Spec) (p plan, err error) {
	p = plan{Unconfined: d.Unconfined, Toolchains: resolved(d.Toolchains), Private: resolved(d.Private), LandlockVersion: d.landlockVersion}
	if p.Dir, err = filepath.EvalSymlinks(spec.Dir); err != nil { // rules match real paths
		return p, err
	}
	if err := p.endLeftovers(); err != nil {
		return p, err
	}
	folders := p.volumes().Native()
	err = errors.Join(hostfs.RemoveAll(folders.Scratch), hostfs.RemoveAll(p.sharedMemory()))
	for _, dir := range append(folders.All(), p.sharedMemory()) {
		err = errors.Join(err, os.MkdirAll(dir, 0o755))
	}
	return p, err
}

// resolved returns the real paths of those that exist.
func resolved(paths []string) (found []string) {
	for _, path := range paths {
		if path, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
			found = append(found, path)
		}
	}
	return found
}

// machine is a warden and all below it.
type machine struct {
	*limit.Process
	lifeline *os.File // the warden's stdin, whose end is its order to stop
	ended    chan struct{}
}

func startWarden(p plan, spec vm.Spec, proxy *os.File) (_ vm.Machine, err error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	orders, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer orders.Close()
	gone, alive, err := os.Pipe()
	if err != nil {
		lifeline.Close()
		return nil, err
	}
	defer alive.Close()
	m := &machine{lifeline: lifeline, ended: make(chan struct{})}
	start := limit.StartProcess
	if p.Unconfined { // it could leave a cgroup at will
		start = limit.StartWithoutCgroups
	}
	m.Process, err = start(&exec.Cmd{
		Path: program, Args: []string{"sandbox-warden", wardenCommand}, Dir: "/", Stdin: orders,
		Env:        []string{"HOME=" + os.Getenv("HOME"), "USER=" + os.Getenv("USER")},
		ExtraFiles: []*os.File{proxy, alive}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}, spec, p.volumes())
	if err != nil {
		lifeline.Close()
		gone.Close()
		return nil, fmt.Errorf("start the sandbox's warden: %w", err)
	}
	go func() {
		defer close(m.ended)
		defer gone.Close()
		_, _ = io.Copy(io.Discard, gone)
		_ = p.endLeftovers() // there are some only if the warden was killed; the next start tries again
	}()
	_ = json.NewEncoder(lifeline).Encode(p) // a warden that has gone shows in the link
	return m, nil
}

// Stop implements vm.Machine.
func (m *machine) Stop() {
	m.lifeline.Close()
	if stream, err := m.Connect(context.Background()); err == nil {
		stream.Close()
	}
	<-m.ended
	m.Process.Stop()
}
