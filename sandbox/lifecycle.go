package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// Create makes a sandbox or, if it exists, gives it the size asked for and keeps its files.
func (p *Project) Create(ctx context.Context, name string, req Request) (Summary, error) {
	if cpus := runtime.NumCPU(); req.CPUs > cpus {
		notes.Addf(ctx, "The host has %d CPUs, so the sandbox gets %[1]d, not %d.", cpus, req.CPUs)
		req.CPUs = cpus
	}
	lock, err := p.lockName(ctx, name)
	if err != nil {
		return Summary{}, err
	}
	defer lock.Close()
	record, err := p.record(ctx, name)
	if err == nil {
		err = p.resize(ctx, record, req)
	} else if errors.Is(err, ErrNoSandbox) {
		err = closed(p.create(ctx, name, req, record))
	}
	if err != nil {
		return Summary{}, err
	}
	record, err = p.record(ctx, name)
	return p.summarize(record), err
}

// closed is for a caller that starts a sandbox, and has no use for the connection.
func closed(c io.Closer, err error) error {
	if err == nil {
		c.Close()
	}
	return err
}

func (p *Project) resize(ctx context.Context, old state.Sandbox, req Request) error {
	if err := refuseChild(old, "resized"); err != nil {
		return err
	}
	isolation := drivers.Name(old.Driver).Isolation()
	if req.Isolation != "" && req.Isolation != config.Auto && req.Isolation != isolation {
		return fmt.Errorf("sandbox %q keeps the isolation it was created with, %s; use another name, or `destroy` it with wipe_workspace", old.Name, isolation)
	}
	if req.Image != "" {
		if name, err := imageName(req.Image); err != nil {
			return err
		} else if name != old.Image {
			return fmt.Errorf("sandbox %q runs the image %s; `restore` gives it another and keeps its workspace", old.Name, old.Image)
		}
	}
	record := old
	record.CPUs, record.Memory = cmp.Or(req.CPUs, old.CPUs), cmp.Or(int64(req.Memory), old.Memory)
	plan, _, err := p.plan(ctx, record)
	if err != nil {
		return err
	}
	if _, c, err := p.attach(ctx, old.Name); err == nil {
		running, err := keeper.Describe.Call(ctx, wire.Over(c), wire.None{})
		c.Close()
		if err == nil && running.Spec.CPUs == plan.Spec.CPUs && running.Spec.Memory == plan.Spec.Memory {
			return p.saveSize(ctx, record)
		}
		notes.Addf(ctx, "The sandbox was restarted at its new size, with its files.")
	}
	if err := p.stop(ctx, old); err != nil {
		return err
	}
	if err := closed(p.launch(ctx, record, plan)); err != nil {
		return err // the record keeps the size that worked
	}
	return p.saveSize(ctx, record)
}

func (p *Project) saveSize(ctx context.Context, sized state.Sandbox) error {
	return state.Sandboxes.Change(ctx, p.store, sized.Key, func(record *state.Sandbox) {
		record.CPUs, record.Memory = sized.CPUs, sized.Memory
	})
}

// change runs work on an existing sandbox, or a kept workspace, while nothing else can start it.
func (p *Project) change(ctx context.Context, name string, work func(state.Sandbox) error) error {
	lock, err := p.lockName(ctx, name)
	if err != nil {
		return err
	}
	defer lock.Close()
	record, err := state.Sandboxes.Read(ctx, p.store, p.key(name))
	if errors.Is(err, state.ErrNotFound) {
		return noSandbox(name)
	}
	if err == nil {
		err = p.finishSwap(record)
	}
	if err != nil {
		return err
	}
	return work(record)
}

func (p *Project) stop(ctx context.Context, record state.Sandbox) error {
	defer p.hangUp(record.Name)
	if record.Child != nil {
		return p.endFamily(ctx, record)
	}
	if err := p.dir(record.ID).Stop(ctx); err != nil {
		return fmt.Errorf("stop sandbox %q: %w", record.Name, err)
	}
	return p.endFamily(ctx, record)
}

// Stop stops a sandbox and keeps everything on its disks.
func (p *Project) Stop(ctx context.Context, name string) error {
	defer p.interruptIfBusy(ctx, name)()
	return p.change(ctx, name, func(record state.Sandbox) error { return p.stop(ctx, record) })
}

func (p *Project) dropSystem(dir keeper.Dir) error {
	dir.Forget()
	return errors.Join(transfer.ForgetSystem(string(dir)), p.discard(dir.Volume(vm.SystemVolume)))
}

// Reset stops a sandbox and drops its system layer, so that it next starts as
// its image, which is the snapshot that it was last restored from, if any.
func (p *Project) Reset(ctx context.Context, name string, wipeWorkspace bool) (res Restored, err error) {
	err = p.changeUnlessBusy(ctx, name, func(record state.Sandbox) error {
		res.Image = record.Image
		if err := refuseChild(record, "reset"); err != nil {
			return err
		}
		if err := p.stop(ctx, record); err != nil {
			return err
		}
		if !record.Destroyed && !drivers.Name(record.Driver).Native() {
			res.KeptPrevious, err = p.swap(context.WithoutCancel(ctx), swap{id: newID(), old: record, next: record, workspace: wipeWorkspace})
			return err
		}
		if err := p.countAfresh(ctx, name); err != nil {
			return err
		}
		dir := p.dir(record.ID) // with no image, there is no snapshot either
		if wipeWorkspace {
			return p.discard(string(dir))
		}
		return p.dropSystem(dir)
	})
	return res, err
}

// Destroy removes a sandbox. Unless it is wiped, the workspace waits for the next of that name.
func (p *Project) Destroy(ctx context.Context, name string, wipeWorkspace bool) error {
	return p.changeUnlessBusy(ctx, name, func(record state.Sandbox) error {
		if err := p.stop(ctx, record); err != nil || record.Child != nil { // a child leaves nothing
			return err
		}
		if record.Digest != "" {
			defer p.tidy()
		}
		if wipeWorkspace {
			return p.wipe(ctx, record)
		}
		kept := state.Sandbox{Key: record.Key, ID: record.ID, Driver: record.Driver, Created: record.Created, Destroyed: true}
		if err := state.Sandboxes.Write(ctx, p.store, kept); err != nil {
			return err
		}
		return p.dropSystem(p.dir(record.ID)) // after a kill, whoever next collects or takes the name does this
	})
}

// wipe removes all of a stopped sandbox. The record goes first, or a kill would leave a sandbox without its volumes.
func (p *Project) wipe(ctx context.Context, record state.Sandbox) error {
	dir := p.dir(record.ID)
	_ = dir.MarkUnused() // without it, as on a full disk, what a kill leaves waits for `prune`
	if err := state.Sandboxes.Delete(ctx, p.store, record.Key); err != nil {
		return err
	}
	return p.discard(string(dir))
}

// Unexpose closes the forward on a port of the host, whichever sandbox has it,
// and returns the connections that it took.
func (p *Project) Unexpose(ctx context.Context, hostPort int) (served int, err error) {
	records, err := state.Sandboxes.List(ctx, p.store, p.Dir)
	if err != nil {
		return 0, err
	}
	wanted := func(f state.Forward) bool { return f.HostPort == hostPort }
	found := false
	for _, record := range records {
		if !slices.ContainsFunc(record.Forwards, wanted) {
			continue
		}
		found = true
		err = errors.Join(err, p.change(ctx, record.Name, func(state.Sandbox) error {
			n, err := keeper.Unexpose.Call(ctx, p.Sandbox(record.Name, IfRunning), hostPort)
			if served += n; !errors.Is(err, keeper.ErrNotRunning) {
				return err
			}
			return state.Sandboxes.Change(ctx, p.store, record.Key, func(record *state.Sandbox) {
				record.Forwards = slices.DeleteFunc(record.Forwards, wanted)
			})
		}))
	}
	if !found {
		return 0, fmt.Errorf("host port %d is not forwarded to a sandbox of this project; `list_all` shows the forwards", hostPort)
	}
	return served, err
}
