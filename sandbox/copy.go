package sandbox

import (
	"bytes"
	"context"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// copyFiles clones a sandbox that is no VM. Its processes are frozen while its files and its shell's state are read.
func (c *cloning) copyFiles(ctx context.Context) error {
	plan, _, err := c.plan(ctx, c.clone)
	if err != nil {
		return err
	}
	source := c.Sandbox(c.source.Name, IfRunning)
	var shell wire.ShellState
	whileFrozen := func(read func() error) error {
		frozen, err := wire.Freeze.Open(ctx, source, wire.None{})
		if err != nil {
			return err
		}
		defer frozen.Close()
		if shell, err = wire.GetShell.Call(ctx, source, wire.None{}); err != nil {
			return err
		}
		return read()
	}
	if drivers.Name(c.source.Driver).Native() {
		err = whileFrozen(func() error { return c.copyFolders(ctx, &shell) })
	} else {
		err = c.fillVolumes(ctx, plan, string(c.scratch), func(to wire.Caller) error {
			return whileFrozen(func() error { return c.copyLayers(ctx, source, to) })
		})
	}
	if err == nil {
		err = c.commit(ctx)
	}
	if err == nil {
		err = c.start(ctx, plan)
	}
	if err == nil {
		_, err = wire.SetShell.Call(ctx, c.Sandbox(c.clone.Name, IfRunning), shell)
	}
	return err
}

func (c *cloning) copyLayers(ctx context.Context, from, to wire.Caller) error {
	limit := int64(c.Config.ShapeFor(c.source.Name).Disk)
	_, err := copyLayer(ctx, from, to, wire.PackRequest{}, limit, "Copying the system's changes")
	if err == nil && c.workspace {
		_, err = copyLayer(ctx, from, to, wire.PackRequest{Workspace: true}, limit, "Copying the workspace")
	}
	return err
}

// copyFolders copies a sandbox that lives among the host's files, and points its shell at the copies.
func (c *cloning) copyFolders(ctx context.Context, shell *wire.ShellState) error {
	sandboxes, err := filepath.EvalSymlinks(filepath.Dir(string(c.dir(c.source.ID)))) // commands know their real paths
	if err != nil {
		return err
	}
	old, moved := []byte(filepath.Join(sandboxes, c.source.ID)), []byte(filepath.Join(sandboxes, c.clone.ID))
	shell.Dir = bytes.ReplaceAll(shell.Dir, old, moved)
	for name, value := range shell.Set {
		shell.Set[name] = bytes.ReplaceAll(value, old, moved)
	}
	folders := wire.Volumes{System: vm.SystemVolume, Data: vm.DataVolume}.Native() // relative to a keeper's folder
	wanted := []string{folders.Home, folders.Temp}
	if c.workspace {
		wanted = append(wanted, folders.Workspace)
	}
	for _, folder := range wanted {
		if err := hostfs.CopyTree(ctx, c.dir(c.source.ID).Volume(folder), c.scratch.Volume(folder)); err != nil {
			return err
		}
	}
	return nil
}
