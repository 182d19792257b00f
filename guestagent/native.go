package guestagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/guestagent/proxy"
	"sandbox-mcp/internal/inside"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

// The descriptors that the process driver hands to its agent.
const (
	nativeStreamFD = 3 + iota
	nativeProxyFD
)

// Native is the agent of the process driver, which has confined it already. It
// serves the keeper until the link ends.
func Native() error {
	syscall.CloseOnExec(nativeStreamFD)
	socket := os.NewFile(nativeProxyFD, "proxy")
	listener, err := net.FileListener(socket)
	socket.Close()
	tcp, ok := listener.(*net.TCPListener)
	if err != nil || !ok {
		return errors.New("an agent is started by its driver, not by hand")
	}
	defer proc.SignalAll(syscall.SIGKILL)
	host := &hostSystem{proxy: tcp}
	return (&agent{machine: host, system: host}).serve()
}

// hostSystem is the host itself, as a machine and as a system.
type hostSystem struct {
	proxy   *net.TCPListener
	folders wire.NativeFolders
}

func (*hostSystem) CloseVolumes()        {}
func (*hostSystem) OwnKernel() bool      { return false }
func (*hostSystem) setName(string) error { return nil }

func (*hostSystem) Connect() (io.ReadWriteCloser, error) {
	err := syscall.SetNonblock(nativeStreamFD, true)
	return os.NewFile(nativeStreamFD, "link"), err
}

func (h *hostSystem) Enter(req wire.SetupRequest) (proc.Options, error) {
	syscall.Umask(0o022)
	h.folders = req.Volumes.Native()
	folders.root, folders.workspace = filepath.Dir(req.Volumes.Data), h.folders.Workspace
	folders.scratch, folders.kept, folders.spills = h.folders.Scratch, h.folders.Kept, h.folders.Temp+"/sandbox-output"
	return proc.Options{OwnUser: true}, proc.AdoptOrphans()
}

// settle catches signals rather than ignores them, which commands would inherit.
func (*hostSystem) settle() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
}

func (h *hostSystem) furnish(req wire.SetupRequest, keeper wire.Caller) ([]string, error) {
	env := append(proxy.Start(h.proxy, keeper),
		"WORKSPACE="+h.folders.Workspace, "TMPDIR="+h.folders.Temp, "XDG_CACHE_HOME="+h.folders.Cache,
		"npm_config_cache="+h.folders.Cache+"/npm", "npm_config_prefix="+h.folders.Home+"/.local",
	)
	for _, variable := range req.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			env = append(env, "PATH="+h.folders.Home+"/.local/bin:"+path)
		}
	}
	if bundle := h.folders.Scratch + "/certificates.pem"; boot.WriteBundle(bundle, req.Certificates) {
		env = append(env, boot.BundleVariables(bundle)...)
	}
	return env, nil
}

func (h *hostSystem) lookupUser(name string) (proc.User, error) {
	id := strconv.Itoa(os.Getuid())
	listed, _ := proc.LookupUser(id) // a number always resolves
	user := proc.User{Name: cmp.Or(os.Getenv("USER"), listed.Name), Home: h.folders.Home, UID: os.Getuid(), GID: os.Getgid()}
	if name != "" && name != user.Name && name != id {
		return user, wire.NotNative(fmt.Sprintf("run a command as user %.80q", name))
	}
	return user, nil
}

// listening goes by whether the port is taken, since the host's table of sockets is hidden.
func (*hostSystem) listening(port int) bool {
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, uint16(port))))
		if err == nil {
			listener.Close()
		} else if errors.Is(err, syscall.EADDRINUSE) {
			return true
		}
	}
	return false
}

func (*hostSystem) addRoutes(*agent, *wire.Mux) {}

// explainPaths points a failed command, which names a folder that other tiers have, to this tier's.
func explainPaths(ctx context.Context, script string, status int) {
	if status == 0 || folders.root == "" {
		return
	}
	words := strings.FieldsFunc(script, func(c rune) bool { return strings.ContainsRune(" \t\n'\"=<>;&|()", c) })
	names := func(dir string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return inside.Folder(word, dir) && !inside.Folder(word, folders.root) })
	}
	if names(wire.Workspace) {
		notes.Addf(ctx, "Commands here have no /workspace. Use a relative path, or $WORKSPACE.")
	}
	if !names("/tmp") {
		return
	}
	if tmp, err := os.Open("/tmp"); err == nil {
		tmp.Close()
	} else {
		notes.Addf(ctx, "Commands here may not use /tmp. Use $TMPDIR.")
	}
}
