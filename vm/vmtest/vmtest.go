// Package vmtest is the conformance suite that every vm.Driver passes. It boots
// real machines on a BusyBox image, few of them, since a boot may be emulated.
// A driver with no images runs the parts that need none.
//
// Start from [Run]. The rest serves drivers' own tests.
package vmtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// Target is a driver to test.
type Target struct {
	Arch string // of its guests, as GOARCH
	VM   bool   // its machines have a kernel, a clock and a size of their own
	// Native says that its machines have no image, users or network of their own, but run among the host's.
	Native bool
	// Open returns the driver, with agent as its machines' first process.
	Open func(agent agentbin.Agent) vm.Driver
}

type suite struct {
	Target
	driver vm.Driver
	image  string
	helper []byte
}

// Run runs the suite. Each subtest also passes alone.
func Run(t *testing.T, target Target) {
	agent, err := testkit.Agent(target.Arch)
	testkit.Check(t, err)
	s := &suite{Target: target, driver: target.Open(agent)}
	_, err = s.driver.Prepare(t.Context())
	testkit.Check(t, err)
	if s.Native {
		s.runNative(t)
		return
	}
	files := Files(t, target.Arch)
	s.helper, err = os.ReadFile(filepath.Join(files, helperFile))
	testkit.Check(t, err)
	s.image = Unpack(t, s.driver, files,
		testkit.Entry{Name: "bin/helper", Content: string(s.helper), Mode: 0o755},
		testkit.Entry{Name: "etc/changed", Content: "image\n"},
		testkit.Entry{Name: "etc/removed", Content: "image\n"})
	unpacked := stamps(t, s.image)

	t.Run("running", s.running)
	t.Run("volumes", s.volumes)
	t.Run("boot error", s.bootError)
	equal(t, "the image after use", stamps(t, s.image), unpacked)
}

// spec describes a machine with no volumes yet.
func (s *suite) spec(t *testing.T) vm.Spec {
	t.Helper()
	return vm.Spec{Dir: TempDir(t), Image: s.image, CPUs: 1, Memory: 256 << 20, Disk: 1 << 30}
}

func (s *suite) running(t *testing.T) {
	spec := s.spec(t)
	spec.CPUs, spec.Memory = 2, 512<<20
	g := Boot(t, s.driver, spec)
	run := func(name string, test func(*testing.T, Guest)) { t.Run(name, func(t *testing.T) { test(t, g) }) }
	run("exec", testExec)
	run("files", testFiles)
	run("jobs", testJobs)
	run("run", testRun)
	run("bulk data", testBulk)
	run("clock", testClock)
	if s.Native {
		run("connect", s.connectNative)
		run("user", testOnlyOwnUser)
		run("stop", testStop)
		return
	}
	run("connect", func(t *testing.T, g Guest) { testConnect(t, g, "helper", 8080) })
	run("user", testOtherUser)
	run("only loopback", testLoopback)
	if s.VM {
		run("set clock", testSetClock)
		run("size", func(t *testing.T, g Guest) { checkSize(t, g, spec) })
	}
	if p, ok := g.Machine.(vm.Pauser); ok {
		t.Run("pause", func(t *testing.T) { testPause(t, g, p) })
	}
	s.testFork(t, g, spec)
	run("shared image", s.sharedImage)
	run("stop", testStop)
}

func (s *suite) bootError(t *testing.T) {
	const lastWords = "helper: this is no agent"
	g, err := vm.Boot(t.Context(), s.Open(testkit.AsAgent(s.Arch, s.helper)), s.spec(t), wire.SetupRequest{})
	if err == nil {
		g.Kill()
		t.Fatal("a machine with no agent booted")
	}
	if !strings.Contains(err.Error(), lastWords) {
		t.Errorf("the error does not quote %q: %v", lastWords, err)
	}
}
