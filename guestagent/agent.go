// Package guestagent is the program inside a sandbox: it is init, and answers
// the keeper's calls for commands, jobs, files and ports. It needs nothing from
// the image. Start from Init; package boot builds the root file system. Native
// is the same agent among the host's processes, on Linux and on macOS.
package guestagent

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/guestagent/watchdog"
	"sandbox-mcp/internal/sched"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
	"sandbox-mcp/shell/proc"
)

// agent is complete once setup has returned; the keeper sends nothing else before.
type agent struct {
	machine  boot.Machine
	system   system
	keeper   wire.Caller
	secrets  atomic.Pointer[map[string]string] // nil until adopted
	table    *proc.Table
	watchdog *watchdog.Watchdog
	user     proc.User
	base     shell.State // the image's, before any command
	session  *shell.Session
	jobs     jobTable
	runs     runTable
	spills   spills
	flushDue atomic.Bool
}

func (a *agent) routes() *wire.Mux {
	m := wire.NewMux()
	wire.Setup.Handle(m, a.setup)
	wire.Adopt.Handle(m, a.adopt)
	wire.SetClock.Handle(m, a.setClock)
	wire.Shutdown.Handle(m, a.shutdown)
	wire.Freeze.Handle(m, a.freeze)
	wire.GetShell.Handle(m, a.getShell)
	wire.SetShell.Handle(m, a.setShell)
	wire.Stats.Handle(m, a.stats)
	wire.Jobs.Handle(m, a.runningJobs)
	wire.Exec.Handle(m, a.exec)
	wire.Env.Handle(m, a.env)
	wire.StartJob.Handle(m, a.startJob)
	wire.Logs.Handle(m, a.logs)
	wire.Send.Handle(m, a.send)
	wire.Kill.Handle(m, a.kill)
	wire.Run.Handle(m, a.run)
	wire.Signal.Handle(m, a.signal)
	wire.Resize.Handle(m, a.resize)
	wire.WriteFiles.Handle(m, a.writeFiles)
	wire.ReadFile.Handle(m, readFile)
	wire.EditFile.Handle(m, a.editFile)
	a.treeRoutes(m)
	wire.Collect.Handle(m, collect)
	wire.Connect.Handle(m, connect)
	wire.Listening.Handle(m, a.listening)
	a.system.addRoutes(a, m)
	return m
}

func (a *agent) setup(ctx context.Context, req wire.SetupRequest) (none wire.None, err error) {
	if _, err := a.setClock(ctx, req.Now); err != nil {
		return none, err
	}
	options, err := a.machine.Enter(req)
	if err != nil {
		return none, err
	}
	a.startWatchdog(req, &options)
	if a.table, err = proc.NewTable(options); err != nil {
		return none, fmt.Errorf("confine commands: %w", err)
	}
	a.system.settle()
	if req.Volumes.Image == "" {
		return none, nil
	}
	if a.user, err = a.system.lookupUser(req.User); err != nil {
		return none, fmt.Errorf("the image's USER: %w", err)
	}
	if entries, err := os.ReadDir(folders.workspace); err == nil && len(entries) == 0 {
		a.own(folders.workspace)
	}
	env, err := a.system.furnish(req, a.keeper)
	if err != nil {
		return none, err
	}
	if !a.machine.OwnKernel() { // a VM shares its template's pages until it writes to them
		sched.TrimSoon()
	}
	a.base = baseState(a.user, append(req.Env, env...))
	a.session = shell.NewSession(shell.Config{
		Table: a.table, Scratch: folders.scratch, User: a.user, State: a.loadState(), Changed: a.saveState,
	})
	return none, nil
}

// baseState is the image's variables over defaults that keep programs from waiting for a person.
func baseState(user proc.User, imageEnv []string) shell.State {
	env := map[string]string{
		"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME": user.Home, "USER": user.Name, "LANG": "C.UTF-8",
		"PAGER": "cat", "GIT_EDITOR": "true",
		"DEBIAN_FRONTEND": "noninteractive", "PYTHONUNBUFFERED": "1",
	}
	for _, variable := range imageEnv {
		if name, value, ok := strings.Cut(variable, "="); ok {
			env[name] = value
		}
	}
	return shell.State{Dir: folders.workspace, Env: env}
}

// own gives a new file to the image's user, where owners can differ.
func (a *agent) own(path string) {
	if a.user.UID != 0 || a.user.GID != 0 {
		_ = os.Lchown(path, a.user.UID, a.user.GID)
	}
}

// adopt is never called twice at once.
func (a *agent) adopt(ctx context.Context, req wire.AdoptRequest) (res wire.AdoptResult, _ error) {
	if err := a.system.setName(req.Name); err != nil {
		return res, err
	}
	a.session.SetHostName(req.Name)
	a.offerControl(ctx, req.Control)
	old := a.secrets.Swap(&req.Secrets)
	if old == nil { // the first time: jobs may start now that they would have their secrets
		a.session.Update("", req.Secrets, nil)
		return a.loadJobs(), nil
	}
	changed, removed := shell.State{Env: req.Secrets}.Since(shell.State{Env: *old})
	a.session.Update("", changed, removed)
	return res, nil
}

func (a *agent) setClock(_ context.Context, now time.Time) (wire.None, error) {
	const tolerance = 100 * time.Millisecond // the message itself took some time
	if !a.machine.OwnKernel() || time.Since(now).Abs() < tolerance {
		return wire.None{}, nil
	}
	tv := unix.NsecToTimeval(now.UnixNano())
	return wire.None{}, unix.Settimeofday(&tv)
}

// flushDelay is how long after a command its writes stay in a VM's memory only.
const flushDelay = 250 * time.Millisecond

func (a *agent) flushSoon() {
	if a.machine.OwnKernel() && !a.flushDue.Swap(true) {
		time.AfterFunc(flushDelay, func() {
			a.flushDue.Store(false)
			unix.Sync() // with whatever the command has mounted
			flushVolumes()
		})
	}
}

// flushNow makes what has been written to files outlive the machine.
func (a *agent) flushNow() {
	if a.machine.OwnKernel() {
		flushVolumes()
	}
}

// shutdown gives processes a moment to end by themselves, as a database needs.
func (a *agent) shutdown(context.Context, wire.None) (wire.None, error) {
	const grace = 2 * time.Second
	a.freezeJobs()
	if a.session != nil { // a machine with no image has none
		a.session.EndIdleShell()
	}
	proc.SignalAll(syscall.SIGTERM)
	for start := time.Now(); len(proc.List()) > 1 && time.Since(start) < grace; {
		time.Sleep(2 * time.Millisecond)
	}
	proc.SignalAll(syscall.SIGKILL)
	a.machine.CloseVolumes()
	return wire.None{}, nil
}
