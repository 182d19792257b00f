// Package control is the host's side of sandbox-ctl: it reads a hostile guest's
// requests within limits, and passes them to the Parent that stands for that
// guest. Start from Server. Nothing in a request says who is calling.
package control

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/time/rate"

	"sandbox-mcp/internal/wire"
)

// The limits of one guest.
const (
	MaxConnections = 64
	perSecond      = 100
	burst          = 300
)

// Stream is one connection. A guest may end its input and still await replies.
type Stream interface {
	io.ReadWriter
	Accept() error
	// Wait blocks until the guest has hung up.
	Wait() ([]byte, error)
}

// Server serves the connections of one guest.
type Server struct {
	parent func() (Parent, error)
	open   chan struct{}
	rate   *rate.Limiter
}

// NewServer returns a server that calls parent for each request.
func NewServer(parent func() (Parent, error)) *Server {
	return &Server{parent: parent, open: make(chan struct{}, MaxConnections), rate: rate.NewLimiter(perSecond, burst)}
}

// Serve answers the requests on c in order, and stops the one under way if the
// guest hangs up. The caller closes c afterwards.
func (s *Server) Serve(ctx context.Context, c Stream) error {
	select {
	case s.open <- struct{}{}:
		defer func() { <-s.open }()
	default:
		return fmt.Errorf("this sandbox has %d connections to %s open, which is the limit; close one", MaxConnections, wire.ControlProgram)
	}
	if err := c.Accept(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan []byte)
	go func() {
		defer cancel()
		if readLines(ctx, c, lines) == nil {
			_, _ = c.Wait()
		}
	}()
	replies := json.NewEncoder(c)
	replies.SetEscapeHTML(false)
	for line := range lines {
		if err := replies.Encode(s.answer(ctx, line)); err != nil || line == nil {
			return err
		}
	}
	return nil
}

// readLines closes lines at the end of r. A line that is too long is sent as nil, and is the last.
func readLines(ctx context.Context, r io.Reader, lines chan<- []byte) error {
	defer close(lines)
	send := func(line []byte) bool {
		select {
		case lines <- line:
			return true
		case <-ctx.Done():
			return false
		}
	}
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, wire.MaxControlLine+len("\r\n"))
	for scanner.Scan() {
		if !send(append([]byte{}, scanner.Bytes()...)) {
			return ctx.Err()
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) && send(nil) {
		return nil
	}
	return scanner.Err()
}

func (s *Server) answer(ctx context.Context, line []byte) wire.ControlReply {
	req, err := decode(line)
	reply := wire.ControlReply{ID: req.ID}
	if !s.rate.Allow() {
		err = fmt.Errorf("too many requests: the rate limit is %d a second; try again shortly", perSecond)
		// The pause keeps a guest that ignores this from holding a processor of the host.
		defer s.pause(ctx)
	}
	var parent Parent
	if err == nil {
		parent, err = s.parent()
	}
	if err == nil {
		reply.Result, err = dispatch(ctx, parent, req)
	}
	if err != nil {
		reply.Error = &wire.ControlError{Message: err.Error()}
	}
	return reply
}

func (s *Server) pause(ctx context.Context) {
	select {
	case <-time.After(time.Second / perSecond / 4):
	case <-ctx.Done():
	}
}

func decode(line []byte) (req wire.ControlRequest, _ error) {
	if line == nil {
		return req, fmt.Errorf("the line is too long: the limit is %d MiB", wire.MaxControlLine>>20)
	}
	var envelope struct {
		ID, Params json.RawMessage
		Method     string
	}
	err := json.Unmarshal(bytes.TrimPrefix(line, []byte("\uFEFF")), &envelope)
	if req.ID, req.Method = envelope.ID, envelope.Method; err != nil {
		return req, errors.New(`a request is one line of JSON, such as {"id": 1, "method": "ping", "params": {}}`)
	}
	if envelope.Params == nil {
		return req, nil
	}
	params := json.NewDecoder(bytes.NewReader(envelope.Params))
	params.DisallowUnknownFields()
	if err := params.Decode(&req.Params); err != nil {
		return req, fmt.Errorf("bad params (%.200s); the texts are name, image, memory, command, workdir and stdin, and the numbers are cpus and timeout", err.Error())
	}
	return req, nil
}
