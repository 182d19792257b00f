package keeper

import (
	"context"
	"errors"

	"sandbox-mcp/internal/wire"
)

// The guest's ports that are for the host's tools. Whoever reaches one controls the sandbox, so no peer may.
const (
	DisplayPort  = 6077 // X11, as display :77
	DevToolsPort = 6078 // of the browser on that display
	HeadlessPort = 6079 // of the browser with none
)

const (
	// Connect joins the stream to a TCP port in the guest. An open stream does not put off an idle stop.
	Connect wire.StreamOp[int, wire.None] = "connect"
	// NoteRefusals adds a note for each refused connection that no result has had.
	NoteRefusals wire.Op[wire.None, wire.None] = "note-refusals"
)

func (k *keeper) connectRoutes(m *wire.Mux) {
	Connect.Handle(m, k.connect)
	NoteRefusals.Handle(m, func(ctx context.Context, none wire.None) (wire.None, error) {
		k.network.traffic.reportRefusals(ctx, 0)
		return none, nil
	})
}

func (k *keeper) connect(ctx context.Context, port int, caller *wire.Stream) (wire.None, error) {
	if k.plan.Driver.Native() { // the port would be the host's
		return wire.None{}, wire.NotNative("have a desktop")
	}
	guest, err := tracked(k, true, func(ctx context.Context, port int) (*wire.Stream, error) {
		return wire.Connect.Open(ctx, k.guest, port)
	})(ctx, port)
	if err == nil {
		_ = caller.Accept() // a caller that has gone ends Join
		guest.Join(caller)
	}
	return wire.None{}, err
}

func checkPeerPort(port int) error {
	if port >= DisplayPort && port <= HeadlessPort {
		return errors.New("that port is kept for the sandbox's own desktop; serve on another")
	}
	return nil
}
