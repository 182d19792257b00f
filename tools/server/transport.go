package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const maxMessage = 32 << 20

// transport is MCP's stdio transport. Unlike the SDK's, it outlives a message
// that is malformed or too large, and drops the reply to a cancelled call.
type transport struct {
	in    *bufio.Reader
	ended chan struct{}
	end   sync.Once

	writing sync.Mutex
	out     io.Writer

	mu    sync.Mutex
	calls map[jsonrpc.ID]bool // unanswered, and whether cancelled
}

func newTransport(in io.Reader, out io.Writer) *transport {
	return &transport{in: bufio.NewReaderSize(in, 64<<10), out: out, ended: make(chan struct{}), calls: map[jsonrpc.ID]bool{}}
}

func (t *transport) Connect(context.Context) (mcp.Connection, error) { return t, nil }
func (t *transport) SessionID() string                               { return "" }

func (t *transport) Close() error {
	t.end.Do(func() { close(t.ended) })
	return nil
}

func (t *transport) Read(context.Context) (jsonrpc.Message, error) {
	for {
		line, size, err := t.readLine()
		if err != nil {
			t.Close()
			return nil, err
		}
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if size > maxMessage {
			t.refuse(line, jsonrpc.CodeInvalidRequest, fmt.Sprintf("the message has %d bytes, over the limit of %d MiB; send it in parts", size, maxMessage>>20))
			continue
		}
		message, err := decode(line)
		if err != nil {
			t.refuse(line, jsonrpc.CodeParseError, fmt.Sprintf("send one JSON-RPC message a line: %.200v", err))
			continue
		}
		t.track(message)
		return message, nil
	}
}

// readLine returns the line and its size. Of one that is too large it keeps only the two ends.
func (t *transport) readLine() (line []byte, size int, _ error) {
	const end = 256
	for {
		part, err := t.in.ReadSlice('\n')
		size += len(part)
		if line = append(line, part...); size > maxMessage && len(line) > 2*end {
			line = append(line[:end], line[len(line)-end:]...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, size, err
		}
	}
}

// outerID finds a message's id where clients put it: before any nested object, or last.
var outerID = sync.OnceValue(func() *regexp.Regexp {
	const member = `"id"\s*:\s*(-?\d+|"[\w .:-]*")`
	return regexp.MustCompile(`^\{[^{]*?` + member + `|` + member + `[^{}]*\}$`)
})

func (t *transport) refuse(line []byte, code int64, text string) {
	id := []byte("null")
	if match := outerID().FindSubmatch(line); match != nil {
		id = bytes.Join(match[1:], nil)
	}
	failure, _ := json.Marshal(jsonrpc.Error{Code: code, Message: text}) // plain data
	_ = t.writeLine(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":%s}`, id, failure))
}

func (t *transport) track(message jsonrpc.Message) {
	request, ok := message.(*jsonrpc.Request)
	if !ok {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var cancelled mcp.CancelledParams
	if request.IsCall() {
		t.calls[request.ID] = false
	} else if request.Method == "notifications/cancelled" && json.Unmarshal(request.Params, &cancelled) == nil {
		id, _ := jsonrpc.MakeID(cancelled.RequestID)
		if _, unanswered := t.calls[id]; unanswered {
			t.calls[id] = true
		}
	}
}

func (t *transport) Write(_ context.Context, message jsonrpc.Message) error {
	if response, ok := message.(*jsonrpc.Response); ok {
		t.mu.Lock()
		cancelled := t.calls[response.ID]
		delete(t.calls, response.ID)
		t.mu.Unlock()
		if cancelled {
			return nil
		}
	}
	line, err := encode(message)
	if err != nil {
		return err
	}
	return t.writeLine(line)
}

func (t *transport) writeLine(line []byte) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	_, err := t.out.Write(append(line, '\n'))
	return err
}
