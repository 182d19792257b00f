package wire

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// substream gives a yamux stream, whose Close is a half-close, a full one.
type substream struct {
	*yamux.Stream
	session *session
	drained chan struct{} // closed once both ends have closed
	closed  atomic.Bool
	mu      sync.Mutex // held by the reader
}

func (s *session) substream(stream *yamux.Stream) *substream {
	sub := &substream{Stream: stream, session: s, drained: make(chan struct{})}
	s.substreams.Store(sub, nil)
	if s.IsClosed() {
		sub.interrupt()
	}
	return sub
}

// interruptAll is called as the session ends. Until yamux has closed each stream, those who
// wait on one spin, and a thousand of them would keep it from the keeper's one thread for hours.
func (s *session) interruptAll() {
	for sub := range s.substreams.Range {
		sub.(*substream).interrupt()
	}
}

// interrupt fails the calls that would wait.
func (s *substream) interrupt() { _ = s.SetDeadline(time.Now()) } // never fails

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
	s.interrupt()
	s.session.lingering.Add(1)
	go func() {
		defer close(s.drained)
		defer s.session.lingering.Add(-1)
		defer s.session.substreams.Delete(s)
		s.Stream.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		_ = s.SetReadDeadline(time.Time{})
		for dropped := make([]byte, 4<<10); !s.session.IsClosed(); {
			s.Shrink() // the peer may never close
			if _, err := s.Stream.Read(dropped); err != nil {
				return
			}
		}
	}()
	return nil
}
