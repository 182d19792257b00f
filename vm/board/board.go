// Package board describes a virtual machine as plain data: what it boots, its
// disks in order, and its size. Every hypervisor's driver starts from Assemble
// and only translates the result.
package board

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/disk"
	"sandbox-mcp/vm/kernel"
	"sandbox-mcp/vm/template"
)

// Software is what every machine of a driver boots.
type Software struct {
	Agent         agentbin.Agent
	CacheDir      string
	KernelPackage string // the `kernel` setting
}

// Kernel returns the kernel, fetching it the first time.
func (s Software) Kernel(ctx context.Context) (*kernel.Kernel, error) {
	return kernel.Get(ctx, kernel.Source{CacheDir: s.CacheDir, Arch: s.Agent.Arch, Package: s.KernelPackage})
}

// Platform is what the guest must know of its hypervisor.
type Platform struct {
	Console    string   // the kernel's name for it
	Modules    []string // for devices beyond disks and entropy
	Parameters []string // more for the kernel's command line
}

// Board is one machine. Besides its disks it has a console, an entropy source
// and a channel to the agent, and no network card.
type Board struct {
	Kernel, Initramfs, CommandLine string
	CPUs                           int
	Memory                         int64 // bytes
	Virtualization                 bool
	Disks                          []Disk
}

// Disk is a raw disk. The agent knows it by its serial number.
type Disk struct {
	Path, Serial string
	ReadOnly     bool
}

const imageSerial = "image"

// Describe describes the machine, and touches none of its disks.
func Describe(ctx context.Context, software Software, platform Platform, spec vm.Spec) (Board, error) {
	k, err := software.Kernel(ctx)
	if err != nil {
		return Board{}, err
	}
	b := Board{
		Kernel: k.Image, CommandLine: commandLine(platform),
		CPUs: spec.CPUs, Memory: spec.Memory, Virtualization: spec.Virtualization, Disks: disks(spec),
	}
	modules := append([]string{"virtio_blk", "virtio-rng", "ext4", "overlay", "nft_chain_nat", "nft_nat"}, platform.Modules...)
	if spec.Virtualization {
		for _, module := range []string{"kvm", "kvm-amd", "kvm-intel", "vhost_vsock"} {
			if k.Has(module) {
				modules = append(modules, module)
			}
		}
	}
	b.Initramfs, err = k.Initramfs(ctx, software.Agent.Bytes, software.Agent.ID, modules)
	return b, err
}

// Assemble is Describe that also makes or grows the disks in spec.Dir, if it has one.
func Assemble(ctx context.Context, software Software, platform Platform, spec vm.Spec) (Board, error) {
	b, err := Describe(ctx, software, platform, spec)
	if err != nil {
		return Board{}, err
	}
	return b, b.MakeDisks(spec)
}

// MakeDisks makes or grows the writable disks.
func (b Board) MakeDisks(spec vm.Spec) (err error) {
	for _, d := range b.Disks {
		switch {
		case d.ReadOnly:
		case hostfs.Exists(d.Path):
			err = disk.Grow(d.Path, spec.Disk)
		default:
			err = disk.Create(d.Path, spec.Disk)
		}
		if err != nil {
			return fmt.Errorf("make the %s disk: %w", d.Serial, err)
		}
	}
	return nil
}

// TemplateKey names what a guest knows of this board before it has read a disk.
func (b Board) TemplateKey(software Software, spec vm.Spec) template.Key {
	key := template.Key{Store: template.In(software.CacheDir)}
	for _, d := range b.Disks {
		size := spec.Disk // as MakeDisks will leave it
		if info, err := os.Stat(d.Path); err == nil && (d.ReadOnly || info.Size() > size) {
			size = info.Size()
		}
		key = key.With(fmt.Sprint(d.Serial, d.ReadOnly, size))
	}
	return key.With(fmt.Sprint(b.CommandLine, b.CPUs, b.Memory, b.Virtualization), b.Kernel, b.Initramfs)
}

func disks(spec vm.Spec) []Disk {
	if spec.Dir == "" {
		return nil
	}
	data := Disk{Path: filepath.Join(spec.Dir, vm.DataVolume), Serial: vm.DataVolume}
	if spec.Image == "" {
		return []Disk{data}
	}
	return []Disk{
		{Path: filepath.Join(spec.Image, vm.DataVolume), Serial: imageSerial, ReadOnly: true},
		{Path: filepath.Join(spec.Dir, vm.SystemVolume), Serial: vm.SystemVolume},
		data,
	}
}

func commandLine(platform Platform) string {
	// The self-tests and the jitter source cost a tenth of a boot, and the host supplies entropy.
	common := []string{"console=" + platform.Console, "quiet", "cryptomgr.notests", "initcall_blacklist=jent_mod_init"}
	return strings.Join(append(common, platform.Parameters...), " ")
}

// Volumes tells the agent which disk is which.
func (b Board) Volumes() wire.Volumes {
	if len(b.Disks) <= 1 {
		return wire.Volumes{Data: vm.DataVolume}
	}
	return wire.Volumes{Image: imageSerial, System: vm.SystemVolume, Data: vm.DataVolume}
}
