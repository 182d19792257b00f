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

	"sandbox-mcp/internal/sched"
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
	transport  *transport
	ending     atomic.Bool
	substreams sync.Map     // those that are not drained
	lingering  atomic.Int64 // streams that only this end has closed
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
	l.toGuest = true
	return l, l.start(raw, yamux.Client)
}

func newLink() *Link {
	l := &Link{}
	l.Client = NewClient(l.dial)
	return l
}

func (l *Link) start(raw io.ReadWriteCloser, side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) (err error) {
	s := &session{transport: &transport{ReadWriteCloser: raw}}
	s.transport.closing = s.interruptAll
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

func (l *Link) dial(context.Context) (io.ReadWriteCloser, error) {
	s := l.session.Load()
	if l.toGuest && s.lingering.Load() >= maxLingering {
		return nil, misbehaved("it holds on to %d connections that have ended", maxLingering)
	}
	stream, err := s.OpenStream()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUndelivered, err)
	}
	return s.substream(stream), nil
}

// unlessDone gives up with ctx, which yamux does not when the peer has stopped
// reading, or stopped within a frame. A result that comes too late goes to discard.
func unlessDone[T any](ctx context.Context, work func() (T, error), discard func(T)) (none T, _ error) {
	if ctx.Done() == nil {
		return work()
	}
	var result T
	done := make(chan error)
	go func() {
		sched.Deepen()
		var err error
		result, err = work()
		select {
		case done <- err:
		case <-ctx.Done():
			if err == nil {
				discard(result)
			}
		}
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// Open implements Caller.
func (l *Link) Open(ctx context.Context, op string, request []byte) (*Stream, error) {
	return unlessDone(ctx, func() (*Stream, error) { return l.Client.Open(ctx, op, request) }, func(s *Stream) { s.Close() })
}

// Call implements Caller. A machine that died before it read the request gives ErrUndelivered.
func (l *Link) Call(ctx context.Context, op string, request []byte) ([]byte, error) {
	t := l.session.Load().transport
	before := t.writes.Load()
	reply, err := unlessDone(ctx, func() ([]byte, error) { return l.Client.Call(ctx, op, request) }, func([]byte) {})
	// The reset says that the last write went unread, and that write was ours.
	if errors.Is(err, ErrLost) && t.reset.Load() && t.writes.Load() == before+1 {
		return nil, ErrUndelivered
	}
	return reply, err
}

// Serve answers the peer's calls until the link ends. It ends the link if the
// peer keeps more than limit streams open, unless limit is zero. One counts
// until its handler has returned.
func (l *Link) Serve(ctx context.Context, m *Mux, limit int) {
	var open atomic.Int64
	for {
		s := l.session.Load()
		stream, err := s.AcceptStream()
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
		go func() {
			sched.Deepen()
			defer open.Add(-1)
			c := s.substream(stream)
			m.Serve(ctx, c)
			<-c.drained
		}()
	}
}

// Done is closed when the link has ended.
func (l *Link) Done() <-chan struct{} { return l.session.Load().CloseChan() }

// Close ends the link and every call on it.
func (l *Link) Close() {
	s := l.session.Load()
	s.interruptAll()
	s.Close()
}
