package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// greeting opens a link. A serial port has no connect, so the agent speaks
// first, and the host skips whatever precedes these bytes.
const greeting = "\x00sandbox-mcp agent\n"

const (
	maxGreetingNoise = 64 << 10
	streamWindow     = 1 << 20
	// MaxConnections bounds those that a guest has open to the outside at once.
	MaxConnections = 1024
)

// Link multiplexes calls in both directions over the one byte stream between a
// keeper and its agent.
type Link struct {
	*Client
	session atomic.Pointer[session]
}

// session is a link's time on one stream. Only a guest that is copied has more than one.
type session struct {
	*yamux.Session
	transport *transport
}

// GuestLink greets the host and returns the agent's end of the link. If raw is
// a Successor, the link goes on in a copy of the machine, without its open calls.
func GuestLink(raw io.ReadWriteCloser) (*Link, error) {
	l := newLink()
	return l, l.greet(raw)
}

func (l *Link) greet(raw io.ReadWriteCloser) error {
	if _, err := io.WriteString(raw, greeting); err != nil {
		return fmt.Errorf("greet the host: %w", err)
	}
	return l.start(raw, yamux.Server)
}

// rejoin reports whether a link whose stream has ended goes on over another.
func (l *Link) rejoin() bool {
	old, ok := l.session.Load().transport.ReadWriteCloser.(Successor)
	if !ok {
		return false
	}
	raw, err := old.Next()
	l.mu.Lock()
	l.idle = nil // they ended with the session
	l.mu.Unlock()
	return err == nil && l.greet(raw) == nil
}

// HostLink waits for the agent's greeting and returns the keeper's end of the
// link. It closes raw if ctx ends first.
func HostLink(ctx context.Context, raw io.ReadWriteCloser) (*Link, error) {
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	seen := make([]byte, len(greeting))
	_, err := io.ReadFull(raw, seen)
	for skipped := 0; err == nil && string(seen) != greeting; skipped++ {
		if skipped == maxGreetingNoise {
			return nil, errors.New("the guest did not greet as an agent does")
		}
		copy(seen, seen[1:])
		_, err = io.ReadFull(raw, seen[len(seen)-1:])
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("the machine ended before its agent answered: %w", err)
	}
	l := newLink()
	return l, l.start(raw, yamux.Client)
}

func newLink() *Link {
	l := &Link{}
	l.Client = NewClient(l.dial)
	return l
}

func (l *Link) start(raw io.ReadWriteCloser, side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) (err error) {
	s := &session{transport: &transport{ReadWriteCloser: raw}}
	// No timeouts: a paused machine and a quiet connection are both healthy.
	s.Session, err = side(s.transport, &yamux.Config{
		AcceptBacklog:          256,
		KeepAliveInterval:      time.Hour,
		ConnectionWriteTimeout: math.MaxInt64,
		MaxStreamWindowSize:    streamWindow,
		LogOutput:              io.Discard,
	})
	l.session.Store(s)
	return err
}

// dial gives up with ctx, which yamux does not when the peer has stalled.
func (l *Link) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	type opened struct {
		stream *yamux.Stream
		err    error
	}
	done := make(chan opened)
	go func() {
		stream, err := l.session.Load().OpenStream()
		select {
		case done <- opened{stream, err}:
		case <-ctx.Done():
			if err == nil {
				(&substream{Stream: stream}).Close()
			}
		}
	}()
	select {
	case o := <-done:
		if o.err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUndelivered, o.err)
		}
		return &substream{Stream: o.stream}, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Call implements Caller. A machine that died before it read the request gives ErrUndelivered.
func (l *Link) Call(ctx context.Context, op string, request []byte) ([]byte, error) {
	t := l.session.Load().transport
	before := t.writes.Load()
	reply, err := l.Client.Call(ctx, op, request)
	// The reset says that the last write went unread, and that write was ours.
	if errors.Is(err, ErrLost) && t.reset.Load() && t.writes.Load() == before+1 {
		return nil, ErrUndelivered
	}
	return reply, err
}

// Serve answers the peer's calls until the link ends. It ends the link if the
// peer keeps more than limit streams open, unless limit is zero.
func (l *Link) Serve(ctx context.Context, m *Mux, limit int) {
	var open atomic.Int64
	for {
		stream, err := l.session.Load().AcceptStream()
		if err != nil {
			if l.rejoin() {
				continue
			}
			return
		}
		if n := open.Add(1); limit > 0 && n > int64(limit) {
			l.Close()
			return
		}
		go m.Serve(ctx, &substream{Stream: stream, drained: func() { open.Add(-1) }})
	}
}

// Done is closed when the link has ended.
func (l *Link) Done() <-chan struct{} { return l.session.Load().CloseChan() }

// Close ends the link and every call on it.
func (l *Link) Close() { l.session.Load().Close() }

// substream gives a yamux stream, whose Close is a half-close, a full one.
type substream struct {
	*yamux.Stream
	drained func() // if set, called once both ends have closed
	closed  atomic.Bool
	mu      sync.Mutex // held by the reader
}

func (s *substream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return 0, io.ErrClosedPipe
	}
	return s.Stream.Read(p)
}

// Close wakes blocked calls, then drains the stream so that the peer is never
// stuck writing and gets to see the end.
func (s *substream) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	_ = s.SetDeadline(time.Now()) // never fails
	go func() {
		s.Stream.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		_ = s.SetReadDeadline(time.Time{})
		if _, _ = io.Copy(io.Discard, s.Stream); s.drained != nil {
			s.drained()
		}
	}()
	return nil
}
