//go:build linux

package container

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/vmtest"
)

func TestConformance(t *testing.T) {
	vmtest.Run(t, vmtest.Target{Arch: runtime.GOARCH, Open: func(agent agentbin.Agent) vm.Driver {
		return &Driver{Agent: agent, CacheDir: t.TempDir()}
	}})
	if startedByRoot() {
		t.Run("ordinary user", rerunAsOrdinaryUser)
	}
}

// rerunAsOrdinaryUser covers the other way of mapping ids, which is the one that most users get.
func rerunAsOrdinaryUser(t *testing.T) {
	self, err := os.ReadFile("/proc/self/exe")
	testkit.Check(t, err)
	program := filepath.Join(vmtest.TempDir(t), "test")
	testkit.Check(t, os.WriteFile(program, self, 0o755))
	cmd := exec.CommandContext(t.Context(), program, "-test.v", "-test.run=^TestConformance$", "-test.timeout=5m")
	cmd.Dir, cmd.Env = "/", []string{"CI=true", vmtest.FilesVariable + "=" + vmtest.Files(t, runtime.GOARCH)}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testkit.OrdinaryID, Gid: testkit.OrdinaryID}}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: TestConformance ") {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestVirtualizationIsRefused(t *testing.T) {
	_, err := (&Driver{}).Start(t.Context(), vm.Spec{Dir: t.TempDir(), Virtualization: true})
	if err == nil || !strings.Contains(err.Error(), `isolation = "vm"`) {
		t.Errorf("got %v, want an error that names the way out", err)
	}
}
