package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/testkit"
)

// withOwnMounts runs test in a copy of this process that has a mount namespace of its own.
func withOwnMounts(t *testing.T, test func(mount func(dir, size string))) {
	const inside = "E2E_OWN_MOUNTS"
	if os.Getenv(inside) == t.Name() {
		testkit.Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		test(func(dir, size string) {
			testkit.Check(t, os.MkdirAll(dir, 0o700))
			testkit.Check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=0777,size="+size))
			t.Cleanup(func() { testkit.Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
		})
		return
	}
	cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), inside+"="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	if sys, uid, gid := cmd.SysProcAttr, os.Getuid(), os.Getgid(); uid != 0 {
		sys.Cloneflags |= unix.CLONE_NEWUSER
		sys.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		sys.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		sys.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	output, err := cmd.CombinedOutput()
	switch {
	case err == nil && strings.Contains(string(output), "--- SKIP"):
		t.Skipf("%s", output)
	case err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()):
		testkit.Check(t, fmt.Errorf("in its own mount namespace: %w\n%s", err, output))
	}
}
