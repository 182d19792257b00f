package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"sandbox-mcp/internal/wire"
)

// splice passes bytes untouched. Unlike wire.Stream.Join it starts its two
// directions separately, so a server is heard while the guest is being judged.
type splice struct {
	guest       wire.HalfCloser
	server      net.Conn
	interrupted atomic.Bool
	unwatch     func() bool
	done        chan struct{} // closed when the server's direction has ended
	silent      bool          // it was interrupted before the server sent anything
}

// startSplice starts the direction from the server to the guest.
func startSplice(ctx context.Context, guest wire.HalfCloser, server net.Conn) *splice {
	s := &splice{guest: guest, server: server, done: make(chan struct{})}
	s.unwatch = context.AfterFunc(ctx, func() { server.Close() })
	go func() {
		defer close(s.done)
		n, err := io.Copy(guest, server)
		switch {
		case err == nil:
			_ = guest.CloseWrite() // a failure shows in the other direction
		case s.interrupted.Load() && errors.Is(err, os.ErrDeadlineExceeded):
			s.silent = n == 0
		default:
			guest.Close()
			server.Close()
		}
	}()
	return s
}

// interrupt gives both connections back, and reports whether the server has
// been silent.
func (s *splice) interrupt() bool {
	s.interrupted.Store(true)
	_ = s.server.SetReadDeadline(time.Unix(1, 0)) // fails only if the copy has too
	<-s.done
	s.unwatch()
	return s.server.SetReadDeadline(time.Time{}) == nil && s.silent
}

// finish sends opening and the rest of the guest's bytes, and returns when both
// directions have ended or either has failed.
func (s *splice) finish(opening []byte) {
	defer s.unwatch()
	var err error
	if len(opening) > 0 {
		_, err = s.server.Write(opening)
	}
	if err == nil {
		_, err = io.Copy(s.server, s.guest)
	}
	if err != nil {
		if tcp, ok := s.server.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // a reset, so that the cut does not pass for an end
		}
		return
	}
	if server, ok := s.server.(wire.HalfCloser); ok {
		_ = server.CloseWrite() // the other direction meets the same failure
	}
	select {
	case <-s.done:
	case <-hangUp(s.guest):
	}
}

// hangUp returns a channel that is closed when a guest whose bytes have ended
// goes away altogether. Only a wire.Stream can tell.
func hangUp(guest wire.HalfCloser) <-chan struct{} {
	stream, ok := guest.(*wire.Stream)
	if !ok {
		return nil
	}
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _ = stream.Wait()
	}()
	return gone
}
