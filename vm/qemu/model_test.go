//go:build linux

package qemu

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sandbox-mcp/vm/board"
)

// values returns what follows each use of a flag.
func values(args []string, flag string) (found []string) {
	for i, arg := range args {
		if arg == flag {
			found = append(found, args[i+1])
		}
	}
	return found
}

// The list is whole, so a network card or a vsock device cannot slip in.
func TestDevices(t *testing.T) {
	b := board.Board{Disks: []board.Disk{{Serial: "image"}, {Serial: "data"}}}
	const link, wake = "virtserialport,chardev=link,name=sandbox-mcp.agent", "virtserialport,chardev=wake,name=sandbox-mcp.wake"
	for arch, want := range map[string][]string{
		"amd64": {
			"virtio-serial-device,max_ports=3", link, wake, "virtio-rng-device", "virtio-balloon-device,free-page-reporting=on",
			"virtio-blk-device,drive=image,serial=image", "virtio-blk-device,drive=data,serial=data",
		},
		"arm64": {
			"virtio-serial-pci,max_ports=3", link, wake, "virtio-rng-pci", "virtio-balloon-pci,free-page-reporting=on", "virtconsole,chardev=console",
			"virtio-blk-pci,drive=image,serial=image", "virtio-blk-pci,drive=data,serial=data",
		},
	} {
		args := model{arch: arch}.arguments(b)
		if diff := cmp.Diff(want, values(args, "-device")); diff != "" || !slices.Contains(args, "-nodefaults") {
			t.Errorf("%s: %q (-want +got):\n%s", arch, args, diff)
		}
	}
}

func TestAPathCannotAddDriveOptions(t *testing.T) {
	b := board.Board{Disks: []board.Disk{{Path: "/a,readonly=off", Serial: "image", ReadOnly: true}}}
	drive := values(model{arch: "amd64"}.arguments(b), "-drive")[0]
	if !strings.HasSuffix(drive, ",readonly=on,file.filename=/a,,readonly=off") {
		t.Errorf("got %s", drive)
	}
}
