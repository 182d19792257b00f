package kernel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/progress"
)

// contents is what matters in a kernel package.
type contents struct {
	release string
	vmlinuz []byte
	builtin []string
	// spool is a folder with every module as packaged. Which ones are needed
	// is known only once their dependants have been read.
	spool string
}

// unpack fills dir with the image, modules and manifest of the kernel in the
// package deb. It leaves files in work.
func unpack(ctx context.Context, deb, arch, work, dir string) error {
	c, err := readPackage(ctx, deb, work)
	if err != nil {
		return fmt.Errorf("unpack: %w", err)
	}
	// Virtualization.framework is not known to boot a vmlinux.
	image, err := bootImage(c.vmlinuz, arch, runtime.GOOS == "linux")
	if err != nil {
		return err
	}
	if err := hostfs.WriteFile(filepath.Join(dir, imageFile), image); err != nil {
		return err
	}
	modules, err := keepModules(c.builtin, c.spool, dir)
	if err != nil {
		return err
	}
	data, err := json.Marshal(manifest{Release: c.release, Modules: modules})
	if err != nil {
		return err
	}
	return hostfs.WriteFile(filepath.Join(dir, manifestFile), data)
}

func readPackage(ctx context.Context, deb, spool string) (*contents, error) {
	f, err := os.Open(deb)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	c := &contents{spool: spool}
	if err := walkDeb(progress.Reader(ctx, f, "Unpacking the kernel", info.Size()), c.add); err != nil {
		return nil, cmp.Or(ctx.Err(), err) // decompressors disguise a cancelled read
	}
	if c.vmlinuz == nil {
		return nil, errors.New("it has no /boot/vmlinuz-*, as a versioned linux-image package would")
	}
	return c, nil
}

// add takes note of one file of the package.
func (c *contents) add(name string, content io.Reader) error {
	release, isImage := strings.CutPrefix(name, "/boot/vmlinuz-")
	if !isImage && !strings.Contains(name, "/lib/modules/") {
		return nil
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	switch base := path.Base(name); {
	case isImage:
		c.release, c.vmlinuz = release, data
	case base == "modules.builtin":
		c.builtin = strings.Fields(string(data))
	case strings.Contains(base, ".ko"):
		return os.WriteFile(moduleFile(c.spool, moduleName(base)), data, 0o600)
	}
	return nil
}
