package board

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

func TestDisks(t *testing.T) {
	data := Disk{Path: "/box/data", Serial: "data"}
	for _, c := range []struct {
		name    string
		spec    vm.Spec
		disks   []Disk
		volumes wire.Volumes
	}{
		{
			name: "sandbox", spec: vm.Spec{Dir: "/box", Image: "/image"},
			disks:   []Disk{{Path: "/image/data", Serial: "image", ReadOnly: true}, {Path: "/box/system", Serial: "system"}, data},
			volumes: wire.Volumes{Image: "image", System: "system", Data: "data"},
		},
		{name: "unpacking", spec: vm.Spec{Dir: "/box"}, disks: []Disk{data}, volumes: wire.Volumes{Data: "data"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := Board{Disks: disks(c.spec)}
			if diff := cmp.Diff(c.disks, b.Disks) + cmp.Diff(c.volumes, b.Volumes()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAProbeHasNoDisks(t *testing.T) {
	if got := disks(vm.Spec{}); len(got) != 0 {
		t.Errorf("got %v", got)
	}
}

func TestCommandLine(t *testing.T) {
	got := commandLine(Platform{Console: "hvc0", Parameters: []string{"panic=-1", wire.VsockParameter}})
	const want = "console=hvc0 quiet cryptomgr.notests initcall_blacklist=jent_mod_init panic=-1 sandbox_link=vsock"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
