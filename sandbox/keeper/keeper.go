package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/config"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/sched"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
)

// The descriptors that a keeper inherits. The lock is only held.
const (
	lockFD = 3 + iota
	socketFD
	leaseFD
	agentFD // if launch.SharesAgent
)

type keeper struct {
	dir   Dir
	plan  Plan
	spare bool // at its start
	stop  context.CancelFunc

	booted  chan struct{} // closed once guest or bootErr is set
	guest   *vm.Guest
	bootErr error

	activity activity
	underway underway
	forwards forwards
	files    files
	network  network
	secrets  secrets
	pause    pause
	forks    chan struct{} // one token for each fork that this keeper holds
	family   family

	adoption sync.Mutex
	identity *Identity // set once, with audit and store, before any call but attach and stop
	audit    *audit.Log
	store    *state.Store
}

// Main is the keeper process. It returns when the sandbox has stopped.
func Main(dir Dir, asParent ParentFunc) error {
	sched.Narrow()
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(leaseFD)
	_ = syscall.SetNonblock(leaseFD, true) // else it would take a thread
	socket, lease := os.NewFile(socketFD, "socket"), os.NewFile(leaseFD, "lease")
	listener, err := net.FileListener(socket)
	socket.Close()
	var l launch
	if err != nil || json.NewDecoder(lease).Decode(&l) != nil {
		return errors.New("a keeper is started by the server, not by hand")
	}
	if l.SharesAgent {
		inheritAgent()
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	k := &keeper{dir: dir, plan: l.Plan, spare: l.Spare, stop: stop, booted: make(chan struct{}), forks: make(chan struct{}, maxForks)}
	k.plan.Origin = nil // it is of no use after the start, and holds a key
	dir.clearLastRun()
	k.family.asParent = asParent
	go k.endIfUnclaimed(lease)
	finish := serveCallers(listener, k.routes())
	err = k.run(ctx, l.Plan.Origin)
	finish()
	if hostfs.Exists(dir.SpareMark()) {
		err = errors.Join(err, dir.remove())
		l.Plan.Options.Collect()
	}
	return err
}

// endIfUnclaimed stops a keeper whose server has gone without giving it a sandbox to keep.
func (k *keeper) endIfUnclaimed(lease io.Reader) {
	_, _ = io.Copy(io.Discard, lease)
	k.adoption.Lock()
	defer k.adoption.Unlock()
	if k.identity == nil || k.identity.Throwaway || k.plan.Errand {
		k.activity.close(false)
		k.stop()
	}
}

func (k *keeper) run(ctx context.Context, origin *Origin) error {
	if k.guest, k.bootErr = k.boot(ctx, origin); k.bootErr != nil && ctx.Err() != nil {
		k.bootErr = wire.ErrUndelivered // its server has gone, and another that waits should start the next keeper
	}
	close(k.booted)
	if k.bootErr != nil {
		<-ctx.Done() // the server hangs up once it has heard why
		return k.bootErr
	}
	sched.TrimSoon()
	go onClockJump(ctx, time.Now, func(time.Time) {
		_ = k.guest.SetClock(ctx) // it fails only when the machine has gone
	})
	select {
	case <-ctx.Done():
	case <-k.guest.Done():
	}
	defer time.AfterFunc(exitPatience-10*time.Second, k.guest.Close).Stop() // which frees whatever waits on a stalled agent
	k.activity.close(false)
	k.forwards.closeAll()
	k.closeWorkspace()
	if gone, err := k.vanish(); gone {
		return err
	}
	if err := k.guest.Shutdown(context.Background()); err != nil {
		return k.guest.Explain(fmt.Errorf("the machine did not stop cleanly: %w", err))
	}
	k.dir.Forget()
	return nil
}

func (k *keeper) attach(ctx context.Context, req attachRequest) (attachResult, error) {
	res := attachResult{Protocol: wire.Protocol}
	if req.Protocol != wire.Protocol {
		return res, nil
	}
	select {
	case <-k.booted:
	case <-ctx.Done():
		return res, ctx.Err()
	}
	if k.bootErr != nil {
		return res, k.bootErr
	}
	k.adoption.Lock()
	defer k.adoption.Unlock()
	if err := k.activity.begin(); err != nil {
		return res, err
	}
	defer k.activity.end(false)
	if req.Identity == nil {
		return res, nil
	}
	k.follow(req.Identity)
	if k.identity == nil {
		if err := k.adopt(ctx, req.Identity); err != nil {
			k.activity.close(false)
			k.stop()
			return res, err
		}
	}
	k.activity.setTTL(req.Identity.IdleTTL, k.checkIdle)
	return res, nil
}

// setIdentity needs adoption.
func (k *keeper) setIdentity(identity *Identity) {
	k.identity, k.store = identity, state.Open(identity.StateDir)
	k.audit, k.secrets.store = audit.Open(string(identity.ProjectDir)), secret.Open(string(identity.ProjectDir))
}

// adopt makes the machine a sandbox, and tells the caller what its last run left behind.
func (k *keeper) adopt(ctx context.Context, identity *Identity) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute) // it holds for every caller
	defer cancel()
	k.setIdentity(identity)
	os.Remove(k.dir.unusedMark())
	if err := k.settle(ctx); err != nil {
		return err
	}
	record, err := k.ownRecord(ctx)
	if err != nil {
		return err
	}
	k.serveGuest()
	resumed, err := k.updateGuest(ctx)
	if err != nil {
		return err
	}
	if hostfs.Exists(k.dir.runMark()) {
		lost := "Its processes and unexported shell variables were lost"
		if k.plan.Driver.Isolation() == config.VM {
			lost += ", and perhaps the last moments of a running command's writes"
		}
		notes.Addf(ctx, "The sandbox had ended unexpectedly and was restarted on the same disks. %s; files, directory and exported variables are kept.", lost)
	} else if err := os.WriteFile(k.dir.runMark(), nil, 0o600); err != nil {
		return err
	}
	if ended := resumed.EndedJobs; len(ended) > 0 {
		notes.Addf(ctx, "These jobs ended when the sandbox stopped: %s. Start them again with `bg`; restart=true does so by itself.", strings.Join(ended, ", "))
	}
	if restarted := resumed.RestartedJobs; len(restarted) > 0 {
		notes.Addf(ctx, "These jobs were started again with the sandbox: %s.", strings.Join(restarted, ", "))
	}
	k.reopenForwards(ctx, record.Forwards)
	k.openWorkspace(ctx, record.Syncs)
	return nil
}

// ownRecord is empty for a machine that has none. A server's copy would not do:
// the last keeper may have recorded a forward or a sync while this one waited for its lock.
func (k *keeper) ownRecord(ctx context.Context) (none state.Sandbox, _ error) {
	if k.identity.disposable() || k.plan.Errand {
		return none, nil
	}
	return state.Sandboxes.Read(ctx, k.store, k.identity.Key)
}

func (k *keeper) stopRequested(ctx context.Context, req stopRequest) (bool, error) {
	if req.OnlyIfIdle && k.hasWork(ctx) || !k.activity.close(req.OnlyIfIdle) {
		return false, nil
	}
	k.stop()
	return true, nil
}
