//go:build linux

package qemu

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/template"
	"sandbox-mcp/vm/vmtest"
)

// ownTemplates gives the driver a cache with no templates, and the same kernel.
func ownTemplates(t *testing.T, d *Driver) template.Store {
	t.Helper()
	shared, own := d.Software.CacheDir, t.TempDir()
	for _, name := range []string{"kernel", "kvm-probe"} {
		testkit.Check(t, os.Symlink(filepath.Join(shared, name), filepath.Join(own, name)))
	}
	d.Software.CacheDir = own
	return template.In(own)
}

func baseOf(g vmtest.Guest) template.Stamp {
	if base := g.Machine.(*machine).base; base != nil {
		return base.stamp
	}
	return template.Stamp{}
}

func checkDisks(t *testing.T, g vmtest.Guest, dir string) {
	t.Helper()
	testkit.Check(t, testkit.Need("e2fsck"))
	testkit.Check(t, g.Shutdown(t.Context()))
	for _, name := range []string{vm.SystemVolume, vm.DataVolume} {
		if output, err := exec.CommandContext(t.Context(), "e2fsck", "-fn", filepath.Join(dir, name)).CombinedOutput(); err != nil {
			t.Errorf("the %s disk: %v\n%s", name, err, output)
		}
	}
}

func privateMemory(t *testing.T, g vmtest.Guest) (kilobytes int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Machine.(*machine).PID()))
	testkit.Check(t, err)
	_, line, _ := strings.Cut(string(status), "RssAnon:")
	_, err = fmt.Sscan(line, &kilobytes)
	testkit.Check(t, err)
	return kilobytes
}

// The steps build on each other, since each cold boot takes seconds.
func TestTemplates(t *testing.T) {
	d := newDriver(t, runtime.GOARCH)
	image := vmtest.Unpack(t, &d, vmtest.Files(t, runtime.GOARCH))
	store := ownTemplates(t, &d)
	blank := func() vm.Spec {
		return vm.Spec{Dir: vmtest.TempDir(t), Image: image, CPUs: 1, Memory: 384 << 20, Disk: 1 << 30}
	}
	first := vmtest.Boot(t, &d, blank())
	if baseOf(first).Path != "" {
		t.Fatal("the first machine did not boot cold")
	}
	first.Sh(t, "echo first >/workspace/file")
	first.Kill()

	spec := blank()
	g := vmtest.Boot(t, &d, spec)
	ready := baseOf(g)
	if got := g.Sh(t, "ls /workspace; echo second >/workspace/file; cp -a /bin /copy"); got != "" || ready.Path == "" {
		t.Fatalf("the second machine runs on %q, and has %q", ready.Path, got)
	}

	g.Sh(t, "dd if=/dev/zero of=/dev/null bs=160M count=1 2>&1")
	full := privateMemory(t, g)
	testkit.Check(t, testkit.Poll(func() error {
		if now := privateMemory(t, g); now > full-64<<10 && now > 128<<10 {
			return fmt.Errorf("QEMU had %d kB, and still has %d after its guest freed them", full, now)
		}
		return nil
	}))
	if store.Collect(template.MaxIdle); !ready.Holds() {
		t.Fatal("returning memory to the host changed the template")
	}
	checkDisks(t, g, spec.Dir)

	g = vmtest.Boot(t, &d, spec)
	booted := baseOf(g)
	if got := g.Sh(t, "cat /workspace/file; rm -r /copy"); got != "second" || booted.Path == "" || booted == ready {
		t.Errorf("a machine with volumes runs on %q, and has %q", booted.Path, got)
	}
	checkDisks(t, g, spec.Dir)

	testkit.Check(t, os.Truncate(filepath.Join(filepath.Dir(ready.Path), vm.DataVolume), 4096))
	spec = blank()
	if g = vmtest.Boot(t, &d, spec); baseOf(g) != booted {
		t.Errorf("after damage to the template's disk, a machine runs on %q", baseOf(g).Path)
	}
	if store.Collect(0); !booted.Holds() {
		t.Error("a template in use was collected")
	}

	// A machine whose template was deleted under it can still be copied.
	testkit.Check(t, os.RemoveAll(string(store)))
	copied := blank()
	checkDisks(t, vmtest.Fork(t, &d, g, spec, copied), copied.Dir)
	checkDisks(t, g, spec.Dir)
}
