//go:build linux

package container

import (
	"runtime"
	"strings"
	"testing"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/vmtest"
)

func TestConformance(t *testing.T) {
	vmtest.Run(t, vmtest.Target{Arch: runtime.GOARCH, Open: func(agent agentbin.Agent) vm.Driver {
		return &Driver{Agent: agent, CacheDir: t.TempDir()}
	}})
	vmtest.RerunAsOrdinaryUser(t, t.Name()) // the other way of mapping ids, which is the one that most users get
}

func TestVirtualizationIsRefused(t *testing.T) {
	_, err := (&Driver{}).Start(t.Context(), vm.Spec{Dir: t.TempDir(), Virtualization: true})
	if err == nil || !strings.Contains(err.Error(), `isolation = "vm"`) {
		t.Errorf("got %v, want an error that names the way out", err)
	}
}
