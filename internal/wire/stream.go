package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
)

// StreamOp is an operation whose request is followed by bytes in both
// directions, and then by a result.
type StreamOp[Req, Res any] string

// Open sends req and returns the stream once the peer has accepted it.
func (op StreamOp[Req, Res]) Open(ctx context.Context, c Caller, req Req) (*Stream, error) {
	request, err := encode(req)
	if err != nil {
		return nil, err
	}
	return c.Open(ctx, string(op), request)
}

// Result drops what is left of the stream's bytes and returns the handler's result.
func (op StreamOp[Req, Res]) Result(s *Stream) (res Res, err error) {
	reply, err := s.Wait()
	if err != nil {
		return res, err
	}
	return decodeReply[Res](string(op), reply)
}

// Handle routes op to a typed handler.
func (op StreamOp[Req, Res]) Handle(m *Mux, h func(context.Context, Req, *Stream) (Res, error)) {
	m.HandleStream(string(op), func(ctx context.Context, request []byte, s *Stream) ([]byte, error) {
		return typed(request, func(req Req) (Res, error) { return h(ctx, req, s) })
	})
}

// Stream is bytes in both directions, each with its own end. One goroutine
// reads; any may write. A connection that breaks is an error, never io.EOF, so
// a stream that was cut short cannot pass for a whole one.
type Stream struct {
	// Stderr, if set before reading, receives the peer's second channel.
	Stderr io.Writer
	// Note, if set before reading, receives the notes that come with the result.
	Note func(string)

	conn *conn
	// On a handler's side, watched is closed once watch has let go of the reader.
	watched  chan struct{}
	accepted atomic.Bool

	unread int // of the current data frame
	ended  bool
	// Set once the peer's handler has returned or the connection has broken.
	finished bool
	reply    []byte
	err      error
}

// chunkSize makes frames that fill a link's window evenly. A remainder would cost a write and a wake-up of its own.
const chunkSize = streamWindow/4 - headerSize

var chunks = sync.Pool{New: func() any { return new([headerSize + chunkSize]byte) }}

// Accept tells the caller that the stream is open.
func (s *Stream) Accept() error {
	s.accepted.Store(true)
	return s.conn.write(appendFrame(nil, kindReply, nil))
}

// watch calls hungUp if the caller leaves before the stream is accepted, when nothing else reads.
func (s *Stream) watch(hungUp func()) {
	defer close(s.watched)
	if _, err := s.conn.r.Peek(1); err != nil && !s.accepted.Load() {
		hungUp()
	}
}

func (s *Stream) awaitReader() {
	if s.watched != nil {
		<-s.watched
	}
}

func (s *Stream) Read(p []byte) (int, error) {
	for s.unread == 0 {
		if s.err != nil {
			return 0, s.err
		}
		if s.ended {
			return 0, io.EOF
		}
		s.next()
	}
	n, err := s.conn.r.Read(p[:min(len(p), s.unread)])
	s.unread -= n
	if err != nil {
		s.fail(err)
	}
	return n, s.err
}

// next reads up to the payload of a data frame, or one other frame.
func (s *Stream) next() {
	s.awaitReader()
	k, size, err := s.conn.readHeader()
	if err == nil && k == kindData {
		s.unread = size
		return
	}
	var payload []byte
	if err == nil {
		payload, err = s.conn.readPayload(size)
	}
	switch {
	case err != nil:
		s.fail(err)
	case k == kindEnd:
		s.ended = true
	case k == kindStderr && s.Stderr != nil:
		if _, err := s.Stderr.Write(payload); err != nil {
			s.fail(err)
		}
	case k == kindNote && s.Note != nil && size > 0:
		s.Note(string(payload))
	case k != kindNote && k != kindStderr:
		s.ended, s.finished = true, true
		s.reply, s.err = s.conn.outcome(k, payload)
	}
}

func (s *Stream) fail(err error) {
	s.unread, s.finished, s.err = 0, true, fmt.Errorf("%w: %s", ErrLost, err.Error())
}

// Wait drops bytes until the peer's handler returns or the peer hangs up.
func (s *Stream) Wait() ([]byte, error) {
	s.awaitReader()
	for !s.finished {
		if _, err := s.conn.r.Discard(s.unread); err != nil {
			s.fail(err)
			break
		}
		s.unread = 0
		s.next()
	}
	return s.reply, s.err
}

// WriteTo copies the peer's bytes to w until their end.
func (s *Stream) WriteTo(w io.Writer) (total int64, err error) {
	for s.unread == 0 && !s.ended && !s.finished {
		s.next() // an idle stream holds no buffer
	}
	chunk := chunks.Get().(*[headerSize + chunkSize]byte)
	defer chunks.Put(chunk)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{s}, chunk[:])
}

func (s *Stream) Write(p []byte) (int, error) { return channel{s.conn, kindData}.Write(p) }

// ReadFrom sends r's bytes, without their end.
func (s *Stream) ReadFrom(r io.Reader) (total int64, err error) {
	buffer := make([]byte, headerSize+4096)
	for {
		n, err := r.Read(buffer[headerSize:])
		if n > 0 {
			appendHeader(buffer[:0], kindData, n)
			if err := s.conn.write(buffer[:headerSize+n]); err != nil {
				return total, err
			}
			total += int64(n)
		}
		if errors.Is(err, io.EOF) {
			return total, nil
		}
		if err != nil {
			return total, err
		}
		if n == len(buffer)-headerSize && n < chunkSize { // only bulk data earns a large buffer
			chunk := chunks.Get().(*[headerSize + chunkSize]byte)
			defer chunks.Put(chunk)
			buffer = chunk[:]
		}
	}
}

// StderrWriter writes to the peer's Stderr.
func (s *Stream) StderrWriter() io.Writer { return channel{s.conn, kindStderr} }

// Ping fails if the peer has gone.
func (s *Stream) Ping() error { return s.conn.write(appendFrame(nil, kindNote, nil)) }

// CloseWrite ends the bytes in this direction.
func (s *Stream) CloseWrite() error { return s.conn.write(appendFrame(nil, kindEnd, nil)) }

// Close hangs up, and wakes a blocked Read or Write.
func (s *Stream) Close() error { return s.conn.Close() }

type channel struct {
	conn *conn
	kind kind
}

func (c channel) Write(p []byte) (int, error) {
	chunk := chunks.Get().(*[headerSize + chunkSize]byte)
	defer chunks.Put(chunk)
	for sent := 0; sent < len(p); sent += chunkSize {
		if err := c.conn.write(appendFrame(chunk[:0], c.kind, p[sent:min(len(p), sent+chunkSize)])); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// HalfCloser is a connection whose directions end separately.
type HalfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Join carries bytes between s and c until both directions have ended or
// either has failed, then closes both.
func (s *Stream) Join(c HalfCloser) {
	defer s.Close()
	defer c.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := s.ReadFrom(c); err != nil {
			s.Close()
			return
		}
		_ = s.CloseWrite() // a failure shows in the other direction
	}()
	if _, err := s.WriteTo(c); err != nil {
		if tcp, ok := c.(interface{ SetLinger(sec int) error }); ok {
			_ = tcp.SetLinger(0) // a reset, so that the cut does not pass for an end
		}
		return
	}
	_ = c.CloseWrite() // the reader above meets the same failure
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		_, _ = s.Wait()
	}()
	select {
	case <-sent:
	case <-hungUp:
	}
}
