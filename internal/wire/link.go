package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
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
	session   *yamux.Session
	transport *transport
}

// GuestLink greets the host and returns the agent's end of the link.
func GuestLink(raw io.ReadWriteCloser) (*Link, error) {
	if _, err := io.WriteString(raw, greeting); err != nil {
		return nil, fmt.Errorf("greet the host: %w", err)
	}
	return newLink(raw, yamux.Server)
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
	return newLink(raw, yamux.Client)
}

func newLink(raw io.ReadWriteCloser, start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) (*Link, error) {
	l := &Link{transport: &transport{ReadWriteCloser: raw}}
	var err error
	// No timeouts: a paused machine and a quiet connection are both healthy.
	l.session, err = start(l.transport, &yamux.Config{
		AcceptBacklog:          256,
		KeepAliveInterval:      time.Hour,
		ConnectionWriteTimeout: math.MaxInt64,
		MaxStreamWindowSize:    streamWindow,
		LogOutput:              io.Discard,
	})
	if err != nil {
		return nil, err
	}
	l.Client = NewClient(l.dial)
	return l, nil
}

// dial gives up with ctx, which yamux does not when the peer has stalled.
func (l *Link) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	type opened struct {
		stream *yamux.Stream
		err    error
	}
	done := make(chan opened)
	go func() {
		stream, err := l.session.OpenStream()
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
	before := l.transport.writes.Load()
	reply, err := l.Client.Call(ctx, op, request)
	// The reset says that the last write went unread, and that write was ours.
	if errors.Is(err, ErrLost) && l.transport.reset.Load() && l.transport.writes.Load() == before+1 {
		return nil, ErrUndelivered
	}
	return reply, err
}

// Serve answers the peer's calls until the link ends. It ends the link if the
// peer keeps more than limit streams open, unless limit is zero.
func (l *Link) Serve(ctx context.Context, m *Mux, limit int) {
	var open atomic.Int64
	for {
		stream, err := l.session.AcceptStream()
		if err != nil {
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
func (l *Link) Done() <-chan struct{} { return l.session.CloseChan() }

// Close ends the link and every call on it.
func (l *Link) Close() { l.session.Close() }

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

// transport sends yamux's header and body as one write, which halves the
// wake-ups of a small call.
type transport struct {
	io.ReadWriteCloser
	pending []byte // a header that waits for its body
	header  []byte // of the frame being read
	body    int    // bytes of it still to come
	writes  atomic.Int64
	reset   atomic.Bool // the peer died with bytes unread
}

func (t *transport) Read(p []byte) (int, error) {
	n, err := t.ReadWriteCloser.Read(p)
	if errors.Is(err, syscall.ECONNRESET) {
		t.reset.Store(true)
	}
	if t.sawPing(p[:n]) {
		return 0, errors.New("the peer sent a ping")
	}
	return n, err
}

// Of yamux's frames.
const (
	yamuxHeader = 12
	yamuxData   = 0
	yamuxPing   = 2
)

// sawPing follows the frames in what was read. Neither end pings, and yamux
// would start a goroutine for each one that a hostile peer sent.
func (t *transport) sawPing(p []byte) bool {
	for len(p) > 0 {
		skipped := min(len(p), t.body)
		taken := min(len(p)-skipped, yamuxHeader-len(t.header))
		t.body, t.header, p = t.body-skipped, append(t.header, p[skipped:skipped+taken]...), p[skipped+taken:]
		if len(t.header) == yamuxHeader {
			if t.header[1] == yamuxPing {
				return true
			}
			if t.header[1] == yamuxData {
				t.body = int(binary.BigEndian.Uint32(t.header[8:]))
			}
			t.header = t.header[:0]
		}
	}
	return false
}

func (t *transport) Write(p []byte) (int, error) {
	const small = 16 << 10
	if len(t.pending) == 0 && len(p) == yamuxHeader && p[1] == yamuxData {
		if size := binary.BigEndian.Uint32(p[8:]); size > 0 && size <= small {
			t.pending = append(t.pending, p...)
			return len(p), nil
		}
	}
	whole := p
	if len(t.pending) > 0 {
		t.pending = append(t.pending, p...)
		whole, t.pending = t.pending, t.pending[:0]
	}
	t.writes.Add(1)
	if _, err := t.ReadWriteCloser.Write(whole); err != nil {
		return 0, err
	}
	return len(p), nil
}
