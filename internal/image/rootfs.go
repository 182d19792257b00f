package image

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// rootFSDocument makes an image whose one layer is the uncompressed tar that
// files indexes.
func rootFSDocument(files *tarIndex, layer v1.Descriptor, arch string) (*document, error) {
	if files.wrapper != "" && files.wrapper != "usr" && shellArch(files, files.wrapper) != "" {
		return nil, fmt.Errorf("its root file system is inside the folder %s; pack that with `tar -C %[1]s -cf rootfs.tar .`", files.wrapper)
	}
	if err := checkPlatform("linux", shellArch(files, "."), arch); err != nil {
		return nil, err
	}
	config, err := json.Marshal(imageConfig{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer.Digest}},
	})
	if err != nil {
		return nil, err
	}
	return newDocument(config, []v1.Descriptor{layer}, nil)
}

// shellArch returns the architecture of the shell under root, which is all that
// a bare file system says about its own, or "" if there is no telling.
func shellArch(files *tarIndex, root string) string {
	for _, name := range []string{"bin/sh", "usr/bin/sh", "bin/busybox", "usr/bin/env"} {
		content := files.find(root + "/" + name)
		if content == nil {
			continue
		}
		program, err := elf.NewFile(content)
		if err != nil {
			continue
		}
		switch program.Machine {
		case elf.EM_X86_64:
			return "amd64"
		case elf.EM_AARCH64:
			return "arm64"
		default:
			return strings.ToLower(strings.TrimPrefix(program.Machine.String(), "EM_"))
		}
	}
	return ""
}
