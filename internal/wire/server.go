package wire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/sched"
)

// Handler answers an encoded request. Its context ends when the caller hangs up.
type Handler func(ctx context.Context, request []byte) ([]byte, error)

// StreamHandler is a Handler that calls Accept and then uses the stream. An
// error before Accept refuses the stream; what it returns afterwards ends it.
type StreamHandler func(ctx context.Context, request []byte, s *Stream) ([]byte, error)

// Mux routes requests to handlers. Fill it before the first Serve.
type Mux struct {
	// MaxRequest, if set, replaces MaxFrame as the bound on what a peer sends.
	MaxRequest int

	calls   map[string]Handler
	streams map[string]StreamHandler
}

// NewMux returns a Mux with no handlers.
func NewMux() *Mux {
	return &Mux{calls: map[string]Handler{}, streams: map[string]StreamHandler{}}
}

// Handle routes op to h.
func (m *Mux) Handle(op string, h Handler) { m.calls[op] = h }

// HandleStream routes op to h.
func (m *Mux) HandleStream(op string, h StreamHandler) { m.streams[op] = h }

// Handle routes op to a typed handler.
func (op Op[Req, Res]) Handle(m *Mux, h func(context.Context, Req) (Res, error)) {
	m.Handle(string(op), func(ctx context.Context, request []byte) ([]byte, error) {
		return typed(request, func(req Req) (Res, error) { return h(ctx, req) })
	})
}

func typed[Req, Res any](request []byte, h func(Req) (Res, error)) ([]byte, error) {
	req, err := decode[Req](request)
	if err != nil {
		return nil, fmt.Errorf("read the request: %w", err)
	}
	res, err := h(req)
	if err != nil {
		return nil, err
	}
	return encode(res)
}

// Serve answers the calls on one connection until it ends, then closes it.
// It returns when the last handler has. A read deadline ends it without cutting a call short.
func (m *Mux) Serve(ctx context.Context, raw io.ReadWriteCloser) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := newConn(raw)
	defer c.Close()
	c.limit = cmp.Or(m.MaxRequest, MaxFrame)
	turn := make(chan struct{}, 1) // holds a peer to one call at a time
	for {
		k, payload, err := c.read()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			handlers.Wait()
		}
		if err != nil || k != kindRequest {
			return
		}
		turn <- struct{}{}
		op, request, _ := bytes.Cut(payload, []byte{'\n'})
		if h, ok := m.streams[string(op)]; ok {
			s := &Stream{conn: c, watched: make(chan struct{})}
			go s.watch(cancel)
			c.answer(ctx, request, func(ctx context.Context, request []byte) ([]byte, error) {
				return h(ctx, request, s)
			})
			return
		}
		h, ok := m.calls[string(op)]
		if !ok {
			h = func(context.Context, []byte) ([]byte, error) { return nil, fmt.Errorf("unknown operation %q", op) }
		}
		// Reading on meanwhile is what notices a caller that hangs up.
		handlers.Go(func() {
			sched.Deepen()
			c.answer(ctx, request, h)
			<-turn
		})
	}
}

func (c *conn) answer(ctx context.Context, request []byte, h Handler) {
	ctx, list := notes.Collect(ctx)
	reply, err := recovered(ctx, request, h)
	var frames []byte
	for _, note := range list.Take() {
		frames = appendFrame(frames, kindNote, []byte(note))
	}
	switch {
	case errors.Is(err, ErrUndelivered):
		frames = appendFrame(frames, kindRetry, nil)
	case err != nil:
		frames = appendFrame(frames, kindError, []byte(err.Error()))
	default:
		frames = appendFrame(frames, kindReply, reply)
	}
	_ = c.write(frames) // it fails only when the caller has gone
}

func recovered(ctx context.Context, request []byte, h Handler) (reply []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return h(ctx, request)
}
