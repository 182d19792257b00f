package keeper

import (
	"cmp"
	"context"
	"strings"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
)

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
	go relayInput(caller, guest)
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
