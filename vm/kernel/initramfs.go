package kernel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
)

// Initramfs returns the path of a cached, uncompressed initramfs. It holds the
// agent as /init, /dev/console, the mount points /dev, /proc and /sys, and the
// folder /modules, whose files are to be loaded in lexical order: the named
// modules and their dependencies, less those that are built in.
//
// agentID must change whenever agent does. agent is not called if the initramfs
// is cached.
func (k *Kernel) Initramfs(ctx context.Context, agent func() ([]byte, error), agentID string, modules []string) (string, error) {
	if agentID == "" {
		return "", errors.New("write the initramfs: the agent has no ID")
	}
	order, err := k.modules.loadOrder(modules)
	if err != nil {
		return "", fmt.Errorf("kernel %s has %w; name a package that has it in the `kernel` setting", k.Release, err)
	}
	const file = "initramfs.cpio"
	dir := filepath.Join(k.dir, "initramfs", cacheKey(agentID, order))
	err = hostfs.BuildOnce(ctx, dir, func(scratch string) error {
		program, err := agent()
		if err != nil {
			return err
		}
		return k.writeInitramfs(filepath.Join(scratch, file), program, order)
	})
	if err != nil {
		return "", fmt.Errorf("write the initramfs: %w", err)
	}
	return filepath.Join(dir, file), nil
}

func (k *Kernel) writeInitramfs(path string, agent []byte, modules []string) error {
	var archive cpio
	for _, name := range []string{"dev", "proc", "sys", "modules"} {
		archive.add(cpioEntry{name: name, mode: modeDir | 0o755})
	}
	archive.add(cpioEntry{name: "dev/console", mode: modeCharDevice | 0o600, major: 5, minor: 1})
	archive.add(cpioEntry{name: "init", mode: modeFile | 0o755, data: agent})
	for i, name := range modules {
		data, err := os.ReadFile(moduleFile(k.dir, name))
		if err != nil {
			return err
		}
		archive.add(cpioEntry{name: fmt.Sprintf("modules/%02d-%s.ko", i, name), mode: modeFile | 0o644, data: data})
	}
	return hostfs.WriteFile(path, archive.finish())
}
