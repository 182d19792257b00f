package devtools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"golang.org/x/net/websocket"
)

const (
	// origin is the one that the browser is started to accept. No web page can have it.
	origin       = "sandbox-mcp://host"
	maxHandshake = 64 << 10
	maxMessage   = 32 << 20
	// Of events that nobody has taken, the newest are kept.
	maxEvents     = 5000
	maxEventBytes = 16 << 20
)

// ErrClosed is the failure of a connection to the browser.
var ErrClosed = errors.New("the tab or the browser has closed")

// Event is a message that the browser sent unasked.
type Event struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

func (e Event) size() int { return len(e.Method) + len(e.Params) }

type message struct {
	Event
	ID     int
	Result json.RawMessage
	Error  *struct{ Message, Data string }
}

// params is a method's parameters, whose shapes are the protocol's.
type params map[string]any

// Session is a connection to one target, for one goroutine at a time.
type Session struct {
	stream  io.Closer
	socket  *websocket.Conn
	arrived chan struct{} // signals a change below
	// onEvent, if set, takes the events while the session waits.
	onEvent func(Event) error
	posted  int

	mu         sync.Mutex
	lastID     int
	reply      *message // to lastID
	events     []Event
	eventBytes int
	err        error
}

// bounded limits what is read of a stream, until N is raised.
type bounded struct {
	io.LimitedReader
	io.WriteCloser
}

func (b Browser) open(ctx context.Context, path string) (*Session, error) {
	config, err := websocket.NewConfig("ws://"+host+path, origin)
	if err != nil {
		return nil, err
	}
	stream, err := b(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	limited := &bounded{io.LimitedReader{R: stream, N: maxHandshake}, stream}
	socket, err := websocket.NewClient(config, limited)
	if err != nil {
		stream.Close()
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("%w: %.200s", ErrClosed, err.Error()))
	}
	socket.MaxPayloadBytes = maxMessage
	s := &Session{stream: stream, socket: socket, arrived: make(chan struct{}, 1)}
	go func() {
		defer stream.Close()
		for open := true; open; open = s.receive() {
			limited.N = 2 * maxMessage
		}
	}()
	return s, nil
}

// receive files one message, and reports whether more may come.
func (s *Session) receive() bool {
	var m message
	err := websocket.JSON.Receive(s.socket, &m)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Is(err, websocket.ErrFrameTooLarge):
		s.err = fmt.Errorf("the browser's answer is over the limit of %d MiB; ask for less", maxMessage>>20)
	case err != nil:
		s.err = ErrClosed
	case m.Method != "":
		s.events, s.eventBytes = append(s.events, m.Event), s.eventBytes+m.size()
		for len(s.events) > maxEvents || s.eventBytes > maxEventBytes {
			s.eventBytes -= s.events[0].size()
			s.events[0], s.events = Event{}, s.events[1:]
		}
	case m.ID == s.lastID:
		s.reply = &m
	}
	select {
	case s.arrived <- struct{}{}:
	default:
	}
	return s.err == nil
}

// Close ends the session, and with it whatever it enabled or overrode.
func (s *Session) Close() { s.stream.Close() }

// Closed reports whether the session has ended.
func (s *Session) Closed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}

// TakeEvents returns the events since it was last called.
func (s *Session) TakeEvents() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.events
	s.events, s.eventBytes = nil, 0
	return events
}

// send ends the session if it cannot.
func (s *Session) send(id int, method string, arguments json.RawMessage) {
	request := struct {
		ID int `json:"id"`
		Event
	}{id, Event{method, arguments}}
	if websocket.JSON.Send(s.socket, request) != nil {
		s.Close()
	}
}

func (p params) encode() json.RawMessage {
	encoded, _ := json.Marshal(p) // plain data
	return encoded
}

// post calls a method and ignores its reply, which a page that shows a dialog never sends.
func (s *Session) post(method string, p params) {
	const unawaited = 1 << 30
	s.posted++
	s.send(unawaited+s.posted, method, p.encode())
}

// Call calls any method, with a JSON object.
func (s *Session) Call(ctx context.Context, method string, arguments json.RawMessage) (json.RawMessage, error) {
	s.mu.Lock()
	s.lastID, s.reply = s.lastID+1, nil
	id := s.lastID
	s.mu.Unlock()
	sent := context.AfterFunc(ctx, s.Close) // a browser that does not read would block it
	s.send(id, method, arguments)
	sent()
	var reply *message
	err := s.wait(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		reply = s.reply
		return reply != nil
	})
	if err == nil {
		err = s.dispatch() // those that came just before the reply
	}
	if err != nil {
		return nil, err
	}
	if reply.Error != nil {
		return nil, fmt.Errorf("%.80s: %.500s", method, strings.TrimSpace(reply.Error.Message+" "+reply.Error.Data))
	}
	return reply.Result, nil
}

func (s *Session) dispatch() error {
	if s.onEvent == nil {
		return nil
	}
	for _, event := range s.TakeEvents() {
		if err := s.onEvent(event); err != nil {
			return err
		}
	}
	return nil
}

// wait returns once done holds, or cannot come to.
func (s *Session) wait(ctx context.Context, done func() bool) error {
	for ctx.Err() == nil {
		s.mu.Lock()
		ended := s.err
		s.mu.Unlock()
		if err := s.dispatch(); err != nil || done() {
			return err
		}
		if ended != nil {
			return ended
		}
		select {
		case <-s.arrived:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func call[T any](ctx context.Context, s *Session, method string, p params) (out T, _ error) {
	result, err := s.Call(ctx, method, p.encode())
	if err == nil && json.Unmarshal(result, &out) != nil {
		err = fmt.Errorf("%s: the browser sent a malformed reply", method)
	}
	return out, err
}

func do(ctx context.Context, s *Session, method string, p params) error {
	_, err := s.Call(ctx, method, p.encode())
	return err
}
