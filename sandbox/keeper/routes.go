package keeper

import (
	"context"
	"errors"

	"sandbox-mcp/internal/wire"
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
	k.onlookerRoutes(m)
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

// trackedStream is tracked for a stream that is no use of the sandbox.
func (k *keeper) trackedStream(h wire.StreamHandler) wire.StreamHandler {
	return func(ctx context.Context, request []byte, caller *wire.Stream) ([]byte, error) {
		return tracked(k, false, func(ctx context.Context, request []byte) ([]byte, error) { return h(ctx, request, caller) })(ctx, request)
	}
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

// relayStream joins the caller to the agent until the agent's handler returns or the caller hangs up.
func (k *keeper) relayStream(ctx context.Context, op string, request []byte, caller *wire.Stream) ([]byte, error) {
	guest, err := k.guest.Open(ctx, op, request)
	if err != nil {
		return nil, err
	}
	defer guest.Close()
	if err := caller.Accept(); err != nil {
		return nil, err
	}
	go relayInput(caller, guest)
	if _, err := guest.WriteTo(caller); err != nil {
		return nil, err
	}
	return guest.Wait()
}

// relayInput passes the caller's bytes on, and hangs up on the guest when the caller does.
func relayInput(caller, guest *wire.Stream) {
	if _, err := caller.WriteTo(guest); err == nil {
		_ = guest.CloseWrite() // the agent's handler may have returned
	}
	_, _ = caller.Wait()
	guest.Close()
}
