package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// Command is the argument that makes the binary a keeper.
const Command = "keeper"

// ErrNotRunning is returned when no keeper answers.
var ErrNotRunning = errors.New("the sandbox is not running")

// Dir is a sandbox's folder: its volumes, and its keeper's lock and socket.
type Dir string

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }
func (d Dir) lockFile() string        { return d.file("keeper.lock") }
func (d Dir) socket() string          { return d.file("keeper.sock") }

// runMark is there from boot until a clean stop, so the next keeper can tell which it was.
func (d Dir) runMark() string { return d.file("running") }

// SpareMark is there while the folder is a spare's, a child's or a throwaway's, and may be deleted with its keeper.
func (d Dir) SpareMark() string { return d.file("spare") }

// Volume is the path of one of the volumes that package vm names.
func (d Dir) Volume(name string) string { return d.file(name) }

// Running reports whether the folder has a keeper.
func (d Dir) Running() bool { return hostfs.HeldExclusively(d.lockFile()) }

// ProjectDir is the state folder of one project.
type ProjectDir string

// ClientsLock is shared by every server that has a client for the project.
func (p ProjectDir) ClientsLock() string { return filepath.Join(string(p), "clients.lock") }

// launch is what a new keeper reads from its lease.
type launch struct {
	Plan        Plan
	Spare       bool
	SharesAgent bool
}

// exitPatience is longer than a keeper takes to stop, however its guest behaves.
const exitPatience = 45 * time.Second

func (d Dir) lock(ctx context.Context) (*os.File, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, exitPatience,
		fmt.Errorf("its keeper neither answers nor ends; kill the process `sandbox-mcp %s %s`", Command, d))
	defer cancel()
	return hostfs.Lock(ctx, d.lockFile())
}

// Start starts a keeper and waits until its machine is ready. With no identity
// it is a spare, which ends when lease is closed unless Attach has given it one.
func (d Dir) Start(ctx context.Context, plan Plan, identity *Identity) (c *net.UnixConn, lease io.Closer, err error) {
	lock, err := d.lock(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer lock.Close()
	if identity == nil && !plan.Errand || identity.disposable() {
		if err := os.WriteFile(d.SpareMark(), nil, 0o600); err != nil {
			return nil, nil, err
		}
	}
	listener, err := hostfs.Listen(d.socket())
	if err != nil {
		return nil, nil, err
	}
	// Connecting before the keeper exists means that it can always say why a boot failed.
	if c, err = hostfs.Dial(d.socket()); err == nil {
		lease, err = d.spawn(ctx, launch{Plan: plan, Spare: identity == nil}, lock, listener)
	}
	listener.Close()
	if err != nil {
		if c != nil {
			c.Close()
		}
		return nil, nil, fmt.Errorf("start the keeper: %w", err)
	}
	if err = d.greet(ctx, c, identity); errors.Is(err, ErrNotRunning) {
		log, _ := os.ReadFile(d.file("keeper.log"))
		err = fmt.Errorf("the keeper ended as it started; try again. %s", log[:min(len(log), 2000)])
	}
	if err != nil {
		lease.Close()
		return nil, nil, err
	}
	return c, lease, nil
}

func (d Dir) spawn(ctx context.Context, l launch, lock *os.File, listener *net.UnixListener) (lease *os.File, err error) {
	if err := withholdInherited(); err != nil {
		return nil, err
	}
	program, err := l.Plan.Options.Program(ctx)
	if err != nil {
		return nil, err
	}
	agent, err := shareAgent(l.Plan)
	if err != nil {
		return nil, err
	}
	l.SharesAgent = agent != nil
	log, err := os.OpenFile(d.file("keeper.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	socket, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	theirs, lease, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// The shell exits at once, which takes the keeper out of the process tree that clients kill.
	cmd := exec.Command("/bin/sh", "-c", `"$@" &`, "sh", program, Command, string(d))
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles = "/", log, []*os.File{lock, socket, theirs, agent}
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1") // so that it starts no thread that it will not use
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Run()
	theirs.Close()
	if err == nil {
		err = json.NewEncoder(lease).Encode(l)
	}
	if err != nil {
		lease.Close()
		return nil, err
	}
	return lease, nil
}

// Attach connects to the running keeper, waiting out its boot. An older keeper
// is stopped if it is idle, which gives ErrNotRunning too.
func (d Dir) Attach(ctx context.Context, identity *Identity) (*net.UnixConn, error) {
	c, err := hostfs.Dial(d.socket())
	if err != nil {
		return nil, ErrNotRunning
	}
	if err := d.greet(ctx, c, identity); err != nil {
		return nil, err
	}
	return c, nil
}

// greet closes c if it fails.
func (d Dir) greet(ctx context.Context, c *net.UnixConn, identity *Identity) error {
	res, err := attach.Call(ctx, wire.Over(c), attachRequest{Protocol: wire.Protocol, Identity: identity})
	if err == nil && res.Protocol == wire.Protocol {
		return nil
	}
	c.Close()
	switch {
	case errors.Is(err, wire.ErrUndelivered) || errors.Is(err, wire.ErrLost):
		return ErrNotRunning
	case err != nil:
		return err
	case res.Protocol > wire.Protocol:
		return errors.New("a newer sandbox-mcp runs this sandbox; upgrade this one and restart its client")
	case d.askToStop(ctx, stopRequest{OnlyIfIdle: true}):
		return ErrNotRunning
	default:
		return errors.New("an older sandbox-mcp runs this sandbox, and it is busy; `sandbox-mcp stop` ends its jobs and keeps its files")
	}
}

// ask makes one call on a connection of its own. It skips attach, so it waits for no boot and checks no protocol.
func ask[Req, Res any](ctx context.Context, d Dir, op wire.Op[Req, Res], req Req) (res Res, _ error) {
	c, err := hostfs.Dial(d.socket())
	if err != nil {
		return res, ErrNotRunning
	}
	defer c.Close()
	return op.Call(ctx, wire.Over(c), req)
}

// Plan asks the running keeper for its plan, whichever release it is of.
func (d Dir) Plan(ctx context.Context) (Plan, error) { return ask(ctx, d, Describe, wire.None{}) }

// askToStop reports whether no keeper goes on running.
func (d Dir) askToStop(ctx context.Context, req stopRequest) bool {
	stops, err := ask(ctx, d, stop, req)
	return stops || err != nil
}

// Dismiss tells the keeper to stop, and does not wait.
func (d Dir) Dismiss(ctx context.Context) { d.askToStop(ctx, stopRequest{}) }

// Wait waits for a keeper that is ending. Unlike Stop it leaves a folder that has gone alone.
func (d Dir) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, exitPatience)
	defer cancel()
	for d.Running() {
		if time.Sleep(time.Millisecond); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// Stop stops the keeper, if there is one, and waits until nothing uses the volumes.
func (d Dir) Stop(ctx context.Context) error {
	if !hostfs.Exists(string(d)) {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, exitPatience)
	defer cancel()
	d.askToStop(asking, stopRequest{})
	lock, err := d.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	machine, err := hostfs.Lock(ctx, vm.LockFile(string(d)))
	if err != nil {
		return err
	}
	return machine.Close()
}

// Forget drops the memory of the last run, for a sandbox that starts afresh.
func (d Dir) Forget() { os.Remove(d.runMark()) }
