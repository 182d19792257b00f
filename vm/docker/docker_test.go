package docker

import (
	"path/filepath"
	"runtime"
	"testing"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/vmtest"
)

func startEngine(t *testing.T) *testkit.Engine {
	t.Helper()
	engine, err := testkit.StartEngine()
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, engine.Close()) })
	return engine
}

func TestConformance(t *testing.T) {
	engine, ledger := startEngine(t), Ledger(filepath.Join(t.TempDir(), "ledger"))
	t.Run("suite", func(t *testing.T) {
		vmtest.Run(t, vmtest.Target{Arch: runtime.GOARCH, Open: func(agent agentbin.Agent) vm.Driver {
			return &Driver{Agent: agent, Engine: Endpoint{Host: engine.Host()}, Ledger: ledger}
		}})
	})
	t.Run("remote", func(t *testing.T) { testRemote(t, engine, ledger) })
	ledger.Collect()
	for _, list := range []func() ([]string, error){engine.Containers, engine.Volumes} {
		if left, err := list(); err != nil || len(left) > 0 {
			t.Errorf("left on the engine: %v, %v", left, err)
		}
	}
}
