package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
)

func (k *keeper) routes() *wire.Mux {
	m := wire.NewMux()
	attach.Handle(m, k.attach)
	stop.Handle(m, k.stopRequested)
	Describe.Handle(m, func(context.Context, wire.None) (Plan, error) { return k.plan, nil })
	Expose.Handle(m, tracked(k, true, k.expose))
	Unexpose.Handle(m, evenIfPaused(k, true, k.unexpose))
	Exec.Handle(m, tracked(k, true, k.exec))
	GitClone.Handle(m, tracked(k, true, k.gitClone))
	Check.Handle(m, tracked(k, true, k.check))
	Grant.Handle(m, tracked(k, true, k.grant))
	Traffic.Handle(m, k.listTraffic)
	Fetch.Handle(m, tracked(k, true, k.fetch))
	visit.Handle(m, k.visited)
	k.connectRoutes(m)
	k.layerRoutes(m)
	k.fileRoutes(m)
	k.forkRoutes(m)
	k.familyRoutes(m)
	k.routeOnlookers(m)
	wire.StartJob.Handle(m, tracked(k, true, k.startJob))
	wire.Run.Handle(m, k.runStreamed)
	for _, op := range []string{
		string(wire.Env), string(wire.Signal), string(wire.Resize), string(wire.WriteFiles), string(wire.ReadFile), string(wire.EditFile),
	} {
		m.Handle(op, tracked(k, true, k.relay(op)))
	}
	for _, op := range []string{string(wire.Logs), string(wire.Send), string(wire.Kill)} {
		m.Handle(op, tracked(k, true, func(ctx context.Context, request []byte) ([]byte, error) {
			defer k.network.traffic.reportRefusals(ctx, 0) // a job may have met them
			return k.guest.Call(ctx, op, request)
		}))
	}
	for _, op := range []string{string(wire.Stats), string(wire.Jobs)} {
		m.Handle(op, tracked(k, false, k.relay(op)))
	}
	return m
}

// tracked is evenIfPaused for a call that needs the guest running and, if it is a use, with the current secrets.
func tracked[Req, Res any](k *keeper, isUse bool, h func(context.Context, Req) (Res, error)) func(context.Context, Req) (Res, error) {
	return evenIfPaused(k, isUse, func(ctx context.Context, req Req) (res Res, err error) {
		if err = k.refuseIfPaused(isUse); err == nil && isUse {
			if _, err = k.updateGuest(ctx); err == nil {
				err = k.settleSyncs(ctx)
			}
		}
		if err != nil {
			return res, err
		}
		return h(ctx, req)
	})
}

// evenIfPaused holds off an idle stop during a call, and explains a machine that ends under one.
func evenIfPaused[Req, Res any](k *keeper, isUse bool, h func(context.Context, Req) (Res, error)) func(context.Context, Req) (Res, error) {
	return func(ctx context.Context, req Req) (res Res, err error) {
		if err := k.activity.begin(); err != nil {
			return res, err
		}
		defer k.activity.end(isUse)
		res, err = h(ctx, req)
		if errors.Is(err, wire.ErrUndelivered) {
			k.activity.close(false)
			k.stop()
		} else if errors.Is(err, wire.ErrLost) {
			err = k.guest.Explain(k.interrupted())
		}
		return res, err
	}
}

// ErrInterrupted is the outcome of a call whose sandbox ended under it.
var ErrInterrupted = errors.New("the sandbox stopped during this call, which may or may not have taken effect. " +
	"The next call restarts it on the same disks")

func (k *keeper) relay(op string) func(context.Context, []byte) ([]byte, error) {
	return func(ctx context.Context, request []byte) ([]byte, error) { return k.guest.Call(ctx, op, request) }
}

func (k *keeper) exec(ctx context.Context, req ExecRequest) (wire.ExecResult, error) {
	defer k.network.traffic.reportRefusals(ctx, k.network.traffic.now())
	started := time.Now()
	defer k.underway.add(cmp.Or(req.Label, req.Script))()
	res, err := wire.Exec.Call(ctx, k.guest, req.ExecRequest)
	event := audit.Event{Kind: cmp.Or(req.Kind, audit.Exec), Subject: cmp.Or(req.Label, req.Script), Detail: res.Job}
	if res.Job == "" {
		event.ExitCode = &res.ExitCode
		defer k.adviseOnFiles(ctx, req, res)
	}
	k.record(ctx, event, started, err)
	return res, err
}

func (k *keeper) startJob(ctx context.Context, req wire.JobRequest) (wire.JobResult, error) {
	started := time.Now()
	res, err := wire.StartJob.Call(ctx, k.guest, req)
	k.record(ctx, audit.Event{Kind: audit.Job, Subject: req.Script, Detail: res.Name}, started, err)
	return res, err
}

func (k *keeper) runStreamed(ctx context.Context, req wire.RunRequest, caller *wire.Stream) (int, error) {
	return tracked(k, true, func(ctx context.Context, req wire.RunRequest) (int, error) {
		defer k.network.traffic.reportRefusals(ctx, k.network.traffic.now())
		started := time.Now()
		defer k.underway.add(cmp.Or(req.Script, strings.Join(req.Args, " ")))()
		status, err := k.relayRun(ctx, req, caller)
		words := []string{req.Script}
		for _, arg := range req.Args {
			words = append(words, shell.Quote(arg))
		}
		k.record(ctx, audit.Event{Kind: audit.Exec, Subject: strings.TrimSpace(strings.Join(words, " ")), ExitCode: &status}, started, err)
		return status, err
	})(ctx, req)
}

func (k *keeper) relayRun(ctx context.Context, req wire.RunRequest, caller *wire.Stream) (int, error) {
	guest, err := wire.Run.Open(ctx, k.guest, req)
	if err != nil {
		return 0, err
	}
	defer guest.Close()
	guest.Note = func(note string) { notes.Addf(ctx, "%s", note) }
	if err := caller.Accept(); err != nil {
		return 0, err
	}
	go func() {
		if _, err := caller.WriteTo(guest); err == nil {
			_ = guest.CloseWrite() // the command may have ended
		}
		_, _ = caller.Wait()
		guest.Close()
	}()
	// While input is backed up, only a write shows that the caller has gone.
	var pulse *time.Timer
	pulse = time.AfterFunc(time.Hour, func() {
		if caller.Ping() != nil {
			guest.Close()
		} else {
			pulse.Reset(time.Second)
		}
	})
	pulse.Reset(time.Second)
	defer pulse.Stop()
	masks, err := k.secrets.store.Current()
	if err != nil {
		return 0, err
	}
	stdout, stderr := masks.Writer(caller), masks.Writer(caller.StderrWriter())
	defer stdout.Close()
	defer stderr.Close()
	guest.Stderr = stderr
	if _, err := guest.WriteTo(stdout); err != nil {
		return 0, err
	}
	return wire.Run.Result(guest)
}

// record writes the audit event of a call that reached the guest.
func (k *keeper) record(ctx context.Context, event audit.Event, started time.Time, failure error) {
	if errors.Is(failure, wire.ErrUndelivered) {
		return
	}
	if failure != nil {
		event.ExitCode, event.Detail = nil, fmt.Sprint("failed: ", failure)
	}
	event.DurationMS = float64(time.Since(started).Microseconds()) / 1000
	k.log(ctx, event)
}

func (k *keeper) log(ctx context.Context, event audit.Event) {
	event.Sandbox, event.Subject, event.Detail = k.identity.Key.Name, k.secrets.mask(event.Subject), k.secrets.mask(event.Detail)
	if err := k.audit.Append(event); err != nil {
		notes.Addf(ctx, "This call is missing from the history: %v.", err)
	}
}
