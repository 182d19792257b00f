package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"

	"sandbox-mcp/internal/notes"
)

var (
	// ErrUndelivered means that the request was never read, so sending it again is safe.
	ErrUndelivered = errors.New("the request was not delivered")
	// ErrLost means that the connection ended during a call, which may have taken effect.
	ErrLost = errors.New("the connection was lost")
)

const (
	maxIdle        = 8 // connections kept for later calls
	maxErrorLength = 4000
	// maxKeptBuffer bounds what an idle stream of a link holds, which is its largest message.
	maxKeptBuffer = 64 << 10
)

// Caller carries encoded requests to a peer.
type Caller interface {
	Call(ctx context.Context, op string, request []byte) ([]byte, error)
	Open(ctx context.Context, op string, request []byte) (*Stream, error)
}

// Op is an operation with one request and one reply.
type Op[Req, Res any] string

// None is the request or reply of an operation that needs none.
type None struct{}

// Call sends req and waits for the reply. The peer's notes are added to ctx.
func (op Op[Req, Res]) Call(ctx context.Context, c Caller, req Req) (res Res, err error) {
	request, err := encode(req)
	if err != nil {
		return res, err
	}
	reply, err := c.Call(ctx, string(op), request)
	if err != nil {
		return res, err
	}
	return decodeReply[Res](string(op), reply)
}

// Client is a Caller that keeps a few connections open between calls. It is
// safe for concurrent use.
type Client struct {
	dial    func(context.Context) (io.ReadWriteCloser, error)
	toGuest bool

	mu     sync.Mutex
	idle   []*conn
	closed bool
}

// NewClient returns a client that makes its connections with dial.
func NewClient(dial func(context.Context) (io.ReadWriteCloser, error)) *Client {
	return &Client{dial: dial}
}

// Call implements Caller.
func (c *Client) Call(ctx context.Context, op string, request []byte) ([]byte, error) {
	cn, reply, err := c.exchange(ctx, op, request)
	switch {
	case cn == nil:
	case c.toGuest && max(len(request), len(reply)) > maxKeptBuffer:
		cn.Close()
	default:
		c.release(cn)
	}
	return reply, err
}

// Open implements Caller. The stream outlives ctx.
func (c *Client) Open(ctx context.Context, op string, request []byte) (*Stream, error) {
	cn, _, err := c.exchange(ctx, op, request)
	if err == nil {
		if c.toGuest {
			cn.limit = maxReply
		}
		return &Stream{conn: cn}, nil
	}
	if cn != nil {
		cn.Close()
	}
	return nil, err
}

// Ready makes a connection now unless one is idle.
func (c *Client) Ready(ctx context.Context) error {
	cn, err := c.acquire(ctx)
	if err == nil {
		c.release(cn)
	}
	return err
}

// Over returns a Caller for one call at a time on raw, which stays the caller's to use afterwards.
func Over(raw io.ReadWriteCloser) Caller {
	return NewClient(func(context.Context) (io.ReadWriteCloser, error) { return raw, nil })
}

// Close closes the idle connections. Calls under way go on.
func (c *Client) Close() {
	c.mu.Lock()
	idle := c.idle
	c.idle, c.closed = nil, true
	c.mu.Unlock()
	for _, cn := range idle {
		cn.Close()
	}
}

// exchange returns the connection too, if it is still in step.
func (c *Client) exchange(ctx context.Context, op string, request []byte) (*conn, []byte, error) {
	size := len(op) + 1 + len(request)
	if size > MaxFrame {
		return nil, nil, fmt.Errorf("the request is over the limit of %d MiB; send it in parts", MaxFrame>>20)
	}
	cn, err := c.acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	if ctx.Err() != nil { // the dial outlasted the caller
		c.release(cn)
		return nil, nil, context.Cause(ctx)
	}
	frame := appendHeader(make([]byte, 0, headerSize+size), kindRequest, size)
	frame = append(append(append(frame, op...), '\n'), request...)

	keep := context.AfterFunc(ctx, func() { cn.Close() })
	k, payload, err := cn.roundTrip(ctx, frame)
	if !keep() {
		return nil, nil, context.Cause(ctx)
	}
	var reply []byte
	if err == nil {
		reply, err = cn.outcome(k, payload)
	}
	if errors.Is(err, ErrUndelivered) || errors.Is(err, ErrLost) || errors.Is(err, errMisbehaved) {
		cn.Close()
		return nil, nil, err
	}
	return cn, reply, err
}

func (c *conn) roundTrip(ctx context.Context, frame []byte) (kind, []byte, error) {
	if err := c.write(frame); err != nil {
		return 0, nil, fmt.Errorf("%w: %w", ErrUndelivered, err)
	}
	for earlierNotes := 0; ; earlierNotes++ {
		k, size, err := c.readHeader()
		if err == nil && c.toGuest {
			if err := checkAnswer(frame[headerSize:], size, earlierNotes); err != nil {
				return 0, nil, err
			}
		}
		var payload []byte
		if err == nil {
			payload, err = c.readPayload(size)
		}
		switch {
		case errors.Is(err, syscall.ECONNRESET): // a unix socket's peer died with the request unread
			return 0, nil, fmt.Errorf("%w: %w", ErrUndelivered, err)
		case err != nil:
			return 0, nil, fmt.Errorf("%w: %w", ErrLost, err)
		case k != kindNote:
			return k, payload, nil
		}
		notes.Addf(ctx, "%s", payload)
	}
}

// outcome reads the frame that ends a call.
func (c *conn) outcome(k kind, payload []byte) ([]byte, error) {
	switch {
	case k == kindReply:
		return payload, nil
	case k == kindError:
		return nil, errors.New(strings.ToValidUTF8(string(payload[:min(len(payload), maxErrorLength)]), "?"))
	case c.toGuest: // were its word taken that a command had not run, that would be repeated, and missing from the audit log
		return nil, misbehaved("it sent a frame of kind %d", k)
	case k == kindRetry:
		return nil, ErrUndelivered
	default:
		return nil, fmt.Errorf("%w: unexpected frame of kind %d", ErrLost, k)
	}
}

func (c *Client) acquire(ctx context.Context) (*conn, error) {
	c.mu.Lock()
	if last := len(c.idle) - 1; last >= 0 {
		cn := c.idle[last]
		c.idle = c.idle[:last]
		c.mu.Unlock()
		return cn, nil
	}
	c.mu.Unlock()
	raw, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	cn := newConn(raw)
	cn.toGuest = c.toGuest
	return cn, nil
}

func (c *Client) release(cn *conn) {
	c.mu.Lock()
	keep := !c.closed && len(c.idle) < maxIdle
	if keep {
		c.idle = append(c.idle, cn)
	}
	c.mu.Unlock()
	if !keep {
		cn.Close()
	}
}
