package keeper

import (
	"context"
	"encoding/json"
	"errors"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
)

// LongOp is a wire.Op that reports its progress on the way.
type LongOp[Req, Res any] string

// Call sends req and waits for the reply. The keeper's progress and notes go to ctx.
func (op LongOp[Req, Res]) Call(ctx context.Context, c wire.Caller, req Req) (res Res, err error) {
	const tries = 3 // the keeper may learn only after accepting that its machine has gone
	for range tries {
		if res, err = op.callOnce(ctx, c, req); !errors.Is(err, wire.ErrUndelivered) {
			break
		}
	}
	switch {
	case ctx.Err() != nil && err != nil:
		err = context.Cause(ctx)
	case errors.Is(err, wire.ErrLost):
		err = ErrInterrupted
	}
	return res, err
}

func (op LongOp[Req, Res]) callOnce(ctx context.Context, c wire.Caller, req Req) (res Res, err error) {
	s, err := wire.StreamOp[Req, Res](op).Open(ctx, c, req)
	if err != nil {
		return res, err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { s.Close() })()
	s.Note = func(note string) { notes.Addf(ctx, "%s", note) }
	for updates := json.NewDecoder(s); ; {
		var update progress.Update
		if updates.Decode(&update) != nil { // the result says why
			return wire.StreamOp[Req, Res](op).Result(s)
		}
		progress.Report(ctx, update)
	}
}

func (op LongOp[Req, Res]) handle(k *keeper, m *wire.Mux, h func(context.Context, Req) (Res, error)) {
	wire.StreamOp[Req, Res](op).Handle(m, func(ctx context.Context, req Req, caller *wire.Stream) (res Res, _ error) {
		if err := caller.Accept(); err != nil {
			return res, err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			defer cancel()
			_, _ = caller.Wait() // until it hangs up, or the keeper ends
		}()
		report := func(update progress.Update) { _ = json.NewEncoder(caller).Encode(update) }
		res, err := tracked(k, true, h)(progress.With(ctx, report), req)
		if errors.Is(err, context.Canceled) {
			err = k.interrupted()
		}
		return res, err
	})
}
