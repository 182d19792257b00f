package kernel

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sandbox-mcp/internal/hostfs"
)

// keptModules are the modules that a guest may need. They and their
// dependencies are kept from a package that has them.
var keptModules = []string{
	"virtio_mmio", "virtio_pci", "virtio_console", "virtio_blk", "virtio_rng", "virtio_balloon",
	"ext4", "overlay",
	"nf_tables", "nft_chain_nat", "nft_nat",
	"vsock", "vmw_vsock_virtio_transport", "vhost_vsock", "vsock_loopback",
	"kvm", "kvm_amd", "kvm_intel",
}

// moduleIndex says which modules a kernel has, by moduleName.
type moduleIndex struct {
	Builtin  []string            `json:"builtin"`
	Loadable map[string][]string `json:"loadable"` // each with its direct dependencies
}

// Has reports whether [Kernel.Initramfs] accepts the module: whether it is
// built in or was kept. As everywhere, "-" and "_" in its name are the same.
func (k *Kernel) Has(module string) bool {
	_, err := k.modules.loadOrder([]string{module})
	return err == nil
}

// loadOrder returns what must be loaded to have the modules, dependencies
// first and otherwise in the order given.
func (x moduleIndex) loadOrder(modules []string) ([]string, error) {
	var order []string
	seen := map[string]bool{}
	var visit func(modules []string) error
	visit = func(modules []string) error {
		for _, module := range modules {
			name := moduleName(module)
			if seen[name] || slices.Contains(x.Builtin, name) {
				continue
			}
			seen[name] = true
			depends, ok := x.Loadable[name]
			if !ok {
				return fmt.Errorf("no module %s", name)
			}
			if err := visit(depends); err != nil {
				return err
			}
			order = append(order, name)
		}
		return nil
	}
	if err := visit(modules); err != nil {
		return nil, err
	}
	return order, nil
}

// keepModules decompresses keptModules and their dependencies from the folder
// spool into dir. builtin is the content of modules.builtin.
func keepModules(builtin []string, spool, dir string) (moduleIndex, error) {
	x := moduleIndex{Loadable: map[string][]string{}}
	for _, file := range builtin {
		x.Builtin = append(x.Builtin, moduleName(file))
	}
	for queue := slices.Clone(keptModules); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if _, done := x.Loadable[name]; done || !hostfs.Exists(moduleFile(spool, name)) {
			continue
		}
		depends, err := keepModule(name, spool, dir)
		if err != nil {
			return x, fmt.Errorf("unpack module %s: %w", name, err)
		}
		// ext4 asks for its checksum by alias at mount time, when the guest
		// has no modprobe to answer.
		if name == "ext4" && hostfs.Exists(moduleFile(spool, "crc32c_generic")) {
			depends = append(depends, "crc32c_generic")
		}
		x.Loadable[name] = depends
		queue = append(queue, depends...)
	}
	return x, nil
}

func keepModule(name, spool, dir string) (depends []string, err error) {
	packed, err := os.ReadFile(moduleFile(spool, name))
	if err != nil {
		return nil, err
	}
	module, err := decompressBytes(packed)
	if err != nil {
		return nil, err
	}
	if depends, err = dependencies(module); err != nil {
		return nil, err
	}
	return depends, hostfs.WriteFile(moduleFile(dir, name), module)
}

// dependencies reads a module's `depends=` field.
func dependencies(module []byte) ([]string, error) {
	file, err := elf.NewFile(bytes.NewReader(module))
	if err != nil {
		return nil, err
	}
	modinfo := file.Section(".modinfo")
	if modinfo == nil {
		return nil, errors.New("no .modinfo section")
	}
	fields, err := modinfo.Data()
	if err != nil {
		return nil, err
	}
	var names []string
	for field := range strings.SplitSeq(string(fields), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok && list != "" {
			for name := range strings.SplitSeq(list, ",") {
				names = append(names, moduleName(name))
			}
		}
	}
	return names, nil
}

// moduleName returns the kernel's own spelling for a module's name or file.
func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

func moduleFile(dir, name string) string { return filepath.Join(dir, name+".ko") }
