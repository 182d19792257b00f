package kernel

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func getSmallKernel(t *testing.T) *Kernel {
	t.Helper()
	k, err := Get(t.Context(), localSource(t, makeDeb(t, "", smallKernel(t))))
	must(t, err)
	return k
}

func TestInitramfsContent(t *testing.T) {
	path, err := getSmallKernel(t).Initramfs(t.Context(), program("agent"), "1", []string{"virtio"})
	must(t, err)
	want := []cpioEntry{
		{name: "dev", mode: 0o40755},
		{name: "proc", mode: 0o40755},
		{name: "sys", mode: 0o40755},
		{name: "modules", mode: 0o40755},
		{name: "dev/console", mode: 0o20600, major: 5, minor: 1},
		{name: "init", mode: 0o100755, data: []byte("agent")},
		{name: "modules/00-virtio.ko", mode: 0o100644, data: fakeModule(t, "")},
	}
	if diff := cmp.Diff(want, readCPIO(t, path), cmp.AllowUnexported(cpioEntry{}), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func TestModulesComeAfterTheirDependencies(t *testing.T) {
	got := loadedModules(t, getSmallKernel(t), "virtio-rng", "virtio_console", "ext4", "virtio_blk", "virtio_rng")
	want := []string{"00-virtio.ko", "01-virtio_ring.ko", "02-virtio_rng.ko", "03-crc32c_generic.ko", "04-ext4.ko", "05-virtio_blk.ko"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMissingModule(t *testing.T) {
	k := getSmallKernel(t)
	for module, missing := range map[string]string{"kvm-amd": "kvm_amd", "overlay": "lost", "nothing_needs_this": "nothing_needs_this"} {
		_, err := k.Initramfs(t.Context(), nil, "1", []string{module})
		wantError(t, err, "1.0-test has no module "+missing, "`kernel` setting")
		if k.Has(module) {
			t.Errorf("Has(%s)", module)
		}
	}
}

func TestInitramfsIsCachedByAgentIDAndModules(t *testing.T) {
	k := getSmallKernel(t)
	build := func(agent, id string, modules ...string) string {
		path, err := k.Initramfs(t.Context(), program(agent), id, modules)
		must(t, err)
		return path
	}
	first := build("agent", "1")
	content := string(readFile(t, first))
	if again := build("", "1"); again != first || string(readFile(t, again)) != content {
		t.Error("written again for the same ID")
	}
	if build("agent", "2") == first || build("agent", "1", "ext4") == first {
		t.Error("shared by different contents")
	}
	_, err := k.Initramfs(t.Context(), nil, "", nil)
	wantError(t, err, "no ID")
}
