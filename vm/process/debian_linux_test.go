//go:build slow

package process

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
	"sandbox-mcp/vm/qemu"
	"sandbox-mcp/vm/vmtest"
)

// TestSlowOnDebiansKernel runs the conformance suite in one of our VMs, whose Landlock may be older than the host's.
func TestSlowOnDebiansKernel(t *testing.T) {
	testkit.Check(t, testkit.NeedVM())
	agent, err := testkit.Agent(runtime.GOARCH)
	testkit.Check(t, err)
	cache, err := testkit.Cache(os.Getuid())
	testkit.Check(t, err)
	tests, err := testkit.GuestProgram(runtime.GOARCH, "test", "-c", "sandbox-mcp/vm/process")
	testkit.Check(t, err)
	driver, files := &qemu.Driver{Software: board.Software{Agent: agent, CacheDir: cache}}, vmtest.Files(t, runtime.GOARCH)
	helper, err := os.ReadFile(files + "/helper")
	testkit.Check(t, err)
	image := vmtest.Unpack(t, driver, files,
		testkit.Entry{Name: "test", Content: string(tests), Mode: 0o755},
		testkit.Entry{Name: "files/helper", Content: string(helper), Mode: 0o644},
		testkit.Entry{Name: "files/busybox.tar", Mode: 0o644}) // the suite unpacks none here
	g := vmtest.Boot(t, driver, vm.Spec{Dir: vmtest.TempDir(t), Image: image, CPUs: 1, Memory: 1 << 30, Disk: 2 << 30})
	res, err := wire.Exec.Call(t.Context(), g, wire.ExecRequest{MaxOutput: 1 << 16, Command: wire.Command{
		User: "app", Script: "CI=true " + vmtest.FilesVariable + "=/files /test -test.v -test.timeout=10m -test.run=TestConformance/process 2>&1",
	}})
	testkit.Check(t, err)
	if output, _ := res.Stdout.Text(1 << 16); res.ExitCode != 0 || !strings.Contains(output, "--- PASS: TestConformance/process ") {
		t.Error(output)
	}
}
