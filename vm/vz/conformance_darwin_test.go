package vz

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
	"sandbox-mcp/vm/vmtest"
)

// The test binary needs the entitlement: run it with `make test-vz`.
func TestConformance(t *testing.T) {
	if err := checkHost(); err != nil {
		testkit.Check(t, fmt.Errorf("%w a hypervisor: %w", testkit.ErrMissing, err))
	}
	if os.Getenv(vmtest.FilesVariable) == "" {
		testkit.Check(t, fmt.Errorf("%w a guest's files, in %s", testkit.ErrMissing, vmtest.FilesVariable))
	}
	cache, err := testkit.Cache(os.Getuid())
	testkit.Check(t, err)
	vmtest.Run(t, vmtest.Target{Arch: runtime.GOARCH, VM: true, Open: func(agent agentbin.Agent) vm.Driver {
		return &Driver{Software: board.Software{Agent: agent, CacheDir: cache}}
	}})
}
