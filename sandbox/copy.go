package sandbox

import (
	"bytes"
	"context"
	"errors"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/vm"
)

// copyFiles clones a sandbox that is no VM. Its processes are frozen while its files and its shell's state are read.
func (c *cloning) copyFiles(ctx context.Context) error {
	plan, _, err := c.plan(ctx, c.clone)
	if err != nil {
		return err
	}
	if !plan.Driver.Native() && bootsUnseeded(plan) {
		err = c.copyIntoSpare(ctx, plan)
	} else {
		err = c.copyThenStart(ctx, plan)
	}
	if err == nil {
		_, err = wire.SetShell.Call(ctx, c.Sandbox(c.clone.Name, IfRunning), moveShell(c.shell, c.source.ID, c.clone.ID))
	}
	return err
}

// copyIntoSpare takes one start, or none if the pool has a spare: the machine that receives the files becomes the clone.
func (c *cloning) copyIntoSpare(ctx context.Context, plan keeper.Plan) error {
	s := spare{plan: plan}
	if s.id, s.dir, s.lease = c.pool.take(plan); s.lease != nil {
		defer c.pool.refill()
	} else {
		s.id = c.clone.ID
		if err := c.startSpare(ctx, &s); err != nil {
			return err
		}
	}
	c.clone.ID = s.id
	machine := leased(s.dir, s.lease)
	err := c.copyLayers(ctx, machine)
	if err == nil {
		err = s.dir.Claim()
	}
	if err == nil {
		err = c.commit(ctx)
	}
	if err != nil {
		machine.close()
		return err
	}
	defer machine.dismiss() // once it has a name, it outlasts the lease
	return closed(c.adoptSpare(ctx, c.clone, plan))
}

func (c *cloning) copyThenStart(ctx context.Context, plan keeper.Plan) (err error) {
	if plan.Driver.Native() {
		c.shell, err = whileFrozen(ctx, c.Sandbox(c.source.Name, IfRunning), func() error {
			return errors.Join(c.takeBase(), copyFolders(ctx, c.dir(c.source.ID), c.scratch, c.workspace))
		})
	} else {
		err = c.fillVolumes(ctx, plan, c.scratch, func(to wire.Caller) error { return c.copyLayers(ctx, to) })
	}
	if err == nil {
		err = c.commitScratch(ctx)
	}
	if err == nil {
		err = closed(c.launch(ctx, c.clone, plan))
	}
	return err
}

func (c *cloning) copyLayers(ctx context.Context, to wire.Caller) (err error) {
	from, limit := c.Sandbox(c.source.Name, IfRunning), int64(c.Config.ShapeFor(c.source.Name).Disk)
	c.shell, err = whileFrozen(ctx, from, func() error {
		_, err := copyLayer(ctx, from, to, wire.PackRequest{}, limit, "Copying the system's changes")
		if err == nil && c.workspace {
			_, err = copyLayer(ctx, from, to, wire.PackRequest{Workspace: true}, limit, "Copying the workspace")
		}
		return errors.Join(err, c.takeBase())
	})
	return err
}

// whileFrozen calls read while a sandbox's processes and syncs stand still, and returns its shell's state at that instant.
func whileFrozen(ctx context.Context, sandbox wire.Caller, read func() error) (shell wire.ShellState, _ error) {
	frozen, err := wire.Freeze.Open(ctx, sandbox, wire.None{})
	if err != nil {
		return shell, err
	}
	defer frozen.Close()
	if shell, err = wire.GetShell.Call(ctx, sandbox, wire.None{}); err != nil {
		return shell, err
	}
	return shell, read()
}

// copyFolders copies a sandbox that lives among the host's files.
func copyFolders(ctx context.Context, from, to keeper.Dir, workspace bool) error {
	folders := wire.Volumes{System: vm.SystemVolume, Data: vm.DataVolume}.Native() // relative to a keeper's folder
	wanted := []string{folders.Home, folders.Temp}
	if workspace {
		wanted = append(wanted, folders.Workspace)
	}
	for _, folder := range wanted {
		if err := hostfs.CopyTree(ctx, from.Volume(folder), to.Volume(folder)); err != nil {
			return err
		}
	}
	return nil
}

// moveShell points a shell at the copies of such folders, whose paths differ only in the sandbox's id.
func moveShell(shell wire.ShellState, fromID, toID string) wire.ShellState {
	move := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("/"+fromID), []byte("/"+toID)) }
	moved := wire.ShellState{Dir: move(shell.Dir), Variables: wire.Variables{Set: map[string][]byte{}, Unset: shell.Unset}}
	for name, value := range shell.Set {
		moved.Set[name] = move(value)
	}
	return moved
}
