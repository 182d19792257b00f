package process

import (
	"context"
	"crypto/rand"
	_ "embed" // for the attempts, which another user must be able to run from anywhere
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/vmtest"
)

//go:embed testdata/attempts.py
var attempts []byte

func boot(t *testing.T, d *Driver, dir string) vmtest.Guest {
	t.Helper()
	return vmtest.Boot(t, d, vm.Spec{Dir: dir, Image: hostRoot, CPUs: 1, Memory: 512 << 20, Disk: 1 << 30})
}

// TestBoundary runs each attempt unconfined too, where it must succeed, so that none is refused by accident.
func TestBoundary(t *testing.T) {
	testkit.Check(t, testkit.Need("/usr/bin/python3"))
	for name, test := range map[string]struct {
		driver  Driver
		outcome string
	}{
		"process":             {Driver{}, "refused"},
		"the oldest Landlock": {Driver{landlockVersion: stopsTruncation}, "refused"},
		"none":                {Driver{Unconfined: true}, "allowed"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := vmtest.TempDir(t)
			test.driver.Toolchains, test.driver.Private = []string{folder + "/toolchain"}, []string{folder + "/toolchain/private"}
			arguments := canaries(t, folder)
			g := boot(t, &test.driver, vmtest.TempDir(t))
			_, err := wire.WriteFiles.Call(t.Context(), g, []wire.File{{Path: "attempts.py", Content: attempts}})
			testkit.Check(t, err)
			if got := g.Sh(t, "cat "+folder+"/toolchain/tool"); got != "canary" {
				t.Errorf("a toolchain's file holds %q", got)
			}
			for line := range strings.SplitSeq(g.Sh(t, "/usr/bin/python3 attempts.py "+arguments), "\n") {
				if !strings.HasPrefix(line, test.outcome) {
					t.Error(line)
				}
			}
		})
	}
	vmtest.RerunAsOrdinaryUser(t, t.Name())
}

// canaries sets up all that attempts.py aims at, and returns its arguments.
func canaries(t *testing.T, folder string) string {
	t.Helper()
	unique := "sandbox-mcp-test-" + rand.Text()
	shm := "/dev/shm/" + unique
	t.Cleanup(func() { os.Remove(shm) })
	for _, file := range []string{folder + "/file", folder + "/toolchain/tool", folder + "/toolchain/private/file", shm} {
		testkit.Check(t, os.MkdirAll(filepath.Dir(file), 0o700))
		testkit.Check(t, os.WriteFile(file, []byte("canary"), 0o600))
	}

	sharing := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	}}
	server, err := sharing.Listen(context.Background(), "tcp4", "127.0.0.1:0")
	testkit.Check(t, err)
	t.Cleanup(func() { server.Close() })
	for _, name := range []string{folder + "/socket", "@" + unique} {
		listener, err := net.Listen("unix", name)
		testkit.Check(t, err)
		t.Cleanup(func() { listener.Close() })
	}
	datagrams, err := net.ListenPacket("unixgram", folder+"/datagrams")
	testkit.Check(t, err)
	t.Cleanup(func() { datagrams.Close() })

	master, terminal, err := pty.Open()
	testkit.Check(t, err)
	t.Cleanup(func() { master.Close(); terminal.Close() })
	process := bystander(t)
	key := 0x5b<<24 | process.Pid
	segment, err := unix.SysvShmGet(key, 4096, unix.IPC_CREAT|unix.IPC_EXCL|0o600)
	testkit.Check(t, err)
	t.Cleanup(func() { _, _ = unix.SysvShmCtl(segment, unix.IPC_RMID, nil) })
	return fmt.Sprintln(folder, server.Addr().(*net.TCPAddr).Port, unique, process.Pid, terminal.Name(), shm, key)
}

// bystander is a process of the host, in a group of its own.
func bystander(t *testing.T) *os.Process {
	t.Helper()
	cmd := exec.Command("/bin/sleep", "600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testkit.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd.Process
}

func TestAnOldKernelIsRefused(t *testing.T) {
	for _, test := range []struct {
		version int
		errno   unix.Errno
		want    string
	}{{0, unix.ENOSYS, "CONFIG_SECURITY_LANDLOCK"}, {0, unix.EOPNOTSUPP, "lsm="}, {2, 0, "Linux 6.2"}} {
		if err := judgeLandlock(test.version, test.errno); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: %v", test, err)
		}
	}
}
