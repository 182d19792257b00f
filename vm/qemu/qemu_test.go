//go:build linux

package qemu

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
	"sandbox-mcp/vm/vmtest"
)

// newDriver returns a driver for guests of arch that keeps its kernel between runs.
func newDriver(t *testing.T, arch string) Driver {
	t.Helper()
	testkit.Check(t, testkit.Need(testkit.QEMU(arch)))
	agent, err := testkit.Agent(arch)
	testkit.Check(t, err)
	cache, err := testkit.Cache(os.Getuid())
	testkit.Check(t, err)
	return Driver{Software: board.Software{Agent: agent, CacheDir: cache}}
}

func asIs(d *Driver) vm.Driver { return d }

func conform(t *testing.T, d Driver, wrap func(*Driver) vm.Driver) {
	t.Helper()
	vmtest.Run(t, vmtest.Target{Arch: d.Software.Agent.Arch, VM: true, Open: func(agent agentbin.Agent) vm.Driver {
		other := d
		other.Software.Agent = agent
		return wrap(&other)
	}})
}

func TestConformance(t *testing.T) { conform(t, newDriver(t, runtime.GOARCH), asIs) }

func TestWithoutQEMU(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := (&Driver{}).Prepare(t.Context())
	if !errors.Is(err, vm.ErrUnavailable) || !strings.Contains(err.Error(), "apt install") {
		t.Errorf("got %v, want ErrUnavailable and the way out", err)
	}
}
