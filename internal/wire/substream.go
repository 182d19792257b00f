package wire

import (
	"errors"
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
	if s.ending.Load() {
		sub.interrupt()
	}
	return sub
}

// interruptAll comes before the session's end, where that can be foreseen. From then until yamux has closed
// each stream, those who wait on one spin, and a thousand of them starve the keeper's one thread.
func (s *session) interruptAll() {
	s.ending.Store(true)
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
	n, err := s.Stream.Read(p)
	if errors.Is(err, yamux.ErrTimeout) { // the last bytes may have come with the interruption
		return s.Stream.Read(p)
	}
	return n, err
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
		for dropped := make([]byte, 4<<10); !s.session.ending.Load(); {
			s.Shrink() // the peer may never close
			if _, err := s.Stream.Read(dropped); err != nil {
				return
			}
		}
	}()
	return nil
}
