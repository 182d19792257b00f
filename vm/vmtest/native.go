package vmtest

import (
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

func (s *suite) runNative(t *testing.T) {
	var err error
	s.image, err = s.driver.(vm.HostImager).HostImage(t.Context())
	testkit.Check(t, err)
	t.Run("running", s.running)
	t.Run("volumes", s.nativeVolumes)
	t.Run("no images", func(t *testing.T) { checkNamesATier(t, vm.Unpack(t.Context(), s.driver, TempDir(t), nil)) })
}

func checkNamesATier(t *testing.T, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), `isolation "vm"`) {
		t.Errorf("got %v, want a refusal that names another isolation", err)
	}
}

func testOnlyOwnUser(t *testing.T, g Guest) {
	_, err := wire.Exec.Call(t.Context(), g, wire.ExecRequest{Command: wire.Command{Script: "true", User: "daemon"}})
	checkNamesATier(t, err)
}

// connectNative takes a port that was free a moment ago, since the loopback is the host's.
func (s *suite) connectNative(t *testing.T, g Guest) {
	if runtime.GOOS != "linux" {
		t.Skip("the helper is built for Linux, and Seatbelt allows no server")
	}
	helper, err := os.ReadFile(filepath.Join(Files(t, s.Arch), helperFile))
	testkit.Check(t, err)
	g.write(t, "helper", string(helper))
	g.Sh(t, `chmod +x "$WORKSPACE/helper"`)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	listener.Close()
	testConnect(t, g, `"$WORKSPACE/helper"`, listener.Addr().(*net.TCPAddr).Port)
}

// nativeVolumes is volumes for a machine whose system is only its home.
func (s *suite) nativeVolumes(t *testing.T) {
	const show = `cat ~/file 2>/dev/null || echo gone; cat "$WORKSPACE/file"`
	spec := s.spec(t)
	g := Boot(t, s.driver, spec)
	equal(t, "locked while running", hostfs.Held(vm.LockFile(spec.Dir)), true)
	g.Sh(t, "echo system >~/file && echo data >file")
	equal(t, "a second machine's workspace", Boot(t, s.driver, s.spec(t)).Sh(t, "ls -A"), "")
	testkit.Check(t, g.Shutdown(t.Context()))

	g = Boot(t, s.driver, spec)
	equal(t, "after a shutdown", g.Sh(t, show), "system\ndata")
	g.write(t, "/workspace/file", "acknowledged")
	g.Kill()

	testkit.Check(t, hostfs.RemoveAll(filepath.Join(spec.Dir, vm.SystemVolume)))
	equal(t, "after a kill, with the system dropped", Boot(t, s.driver, spec).Sh(t, show), "gone\nacknowledged")
}
