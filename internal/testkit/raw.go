package testkit

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"time"
)

// Raw is a bare JSON-RPC client on the protocol that begins with initialize,
// for protocol edges and for timing. It is for one goroutine.
type Raw struct {
	*Server
	// Skipped holds the replies that Request read while it waited for its own.
	Skipped []Message

	lines  *bufio.Reader
	lastID int
	sent   time.Time
}

// Message is a line from the server.
type Message struct {
	ID     int
	Method string
	Result json.RawMessage
	Error  *struct{ Message string }

	elapsed time.Duration
}

// ConnectRaw starts cmd, usually from [Home.Command], and shakes hands.
func ConnectRaw(cmd *exec.Cmd) (*Raw, error) {
	server, err := start(cmd)
	if err != nil {
		return nil, err
	}
	r := &Raw{Server: server, lines: bufio.NewReaderSize(server.stdout, 1<<16)}
	_, err = r.Request("initialize", Args{
		"protocolVersion": "2025-06-18", "capabilities": Args{}, "clientInfo": Args{"name": "testkit", "version": "1"},
	})
	if err == nil {
		err = r.Notify("notifications/initialized", Args{})
	}
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return r, nil
}

// WriteLine sends line as it is, and a newline.
func (r *Raw) WriteLine(line []byte) error {
	line = append(line, '\n')
	r.sent = time.Now()
	if err := r.Stdin.SetWriteDeadline(r.sent.Add(Patience)); err != nil {
		return err
	}
	_, err := r.Stdin.Write(line)
	return err
}

func (r *Raw) write(message Args) error {
	message["jsonrpc"] = "2.0"
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return r.WriteLine(line)
}

// Notify sends a notification.
func (r *Raw) Notify(method string, params Args) error {
	return r.write(Args{"method": method, "params": params})
}

// Send sends a request and returns its ID without waiting.
func (r *Raw) Send(method string, params Args) (int, error) {
	r.lastID++
	return r.lastID, r.write(Args{"id": r.lastID, "method": method, "params": params})
}

// Read returns the next message, or io.EOF once no process holds the server's output.
func (r *Raw) Read() (Message, error) {
	if err := r.stdout.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return Message{}, err
	}
	line, err := r.lines.ReadBytes('\n')
	if err != nil {
		return Message{}, err
	}
	m := Message{elapsed: time.Since(r.sent)}
	err = json.Unmarshal(line, &m)
	return m, err
}

// Request sends a request and waits for its reply. A protocol error is an error.
func (r *Raw) Request(method string, params Args) (Message, error) {
	id, err := r.Send(method, params)
	for err == nil {
		var m Message
		switch m, err = r.Read(); {
		case err != nil, m.Method != "":
		case m.ID != id:
			r.Skipped = append(r.Skipped, m)
		case m.Error != nil:
			err = errors.New(m.Error.Message)
		default:
			return m, nil
		}
	}
	return Message{}, fmt.Errorf("%s: %w", method, err)
}

// Call calls a tool. Nil args are sent as null.
func (r *Raw) Call(tool string, args Args) (*Result, error) {
	reply, err := r.Request("tools/call", Args{"name": tool, "arguments": args})
	if err != nil {
		return nil, err
	}
	result, err := parseResult(tool, reply.Result)
	if err != nil {
		return nil, err
	}
	result.Elapsed = reply.elapsed
	return result, nil
}
