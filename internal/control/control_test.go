package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/spawn"
)

// childless is a parent that may do nothing.
type childless struct{}

var errNothing = errors.New("nothing")

func (childless) Name() string                                      { return "parent" }
func (childless) List(context.Context) ([]wire.ControlChild, error) { return nil, nil }

func (childless) Spawn(context.Context, spawn.Request) (c wire.ControlChild, _ error) {
	return c, errNothing
}

func (childless) Destroy(context.Context, string) (c wire.ControlChild, _ error) {
	return c, errNothing
}

func (childless) Exec(context.Context, string, wire.ExecRequest) (r wire.ExecResult, _ error) {
	return r, errNothing
}

func (childless) Run(context.Context, spawn.Request, wire.ExecRequest) (r wire.ExecResult, _ error) {
	return r, errNothing
}

// guest sends its input, and stays for the replies.
type guest struct {
	io.Reader
	io.Writer
	served chan struct{}
}

func (guest) Accept() error { return nil }

func (g guest) Wait() ([]byte, error) {
	<-g.served
	return nil, nil
}

func converse(t *testing.T, input string) (replies []wire.ControlReply) {
	var output bytes.Buffer
	g := guest{strings.NewReader(input), &output, make(chan struct{})}
	defer close(g.served)
	if err := NewServer(func() (Parent, error) { return childless{}, nil }).Serve(t.Context(), g); err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(output.Bytes()) {
		var reply wire.ControlReply
		if err := json.Unmarshal(line, &reply); err != nil || (reply.Error == nil) == (reply.Result == nil) {
			t.Fatalf("the reply %q is neither a result nor an error: %v", line, err)
		}
		replies = append(replies, reply)
	}
	return replies
}

const ping = `{"id":7,"method":"ping"}` + "\n"

func TestRequestsBeyondTheRateAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies, refused := converse(t, strings.Repeat(ping, 2*burst)), 0
		for i, reply := range replies {
			if reply.Error == nil {
				continue
			}
			if refused++; i < burst || !strings.Contains(reply.Error.Message, "rate limit") || string(reply.ID) != "7" {
				t.Fatalf("request %d, with id %s: %s", i, reply.ID, reply.Error.Message)
			}
		}
		if len(replies) != 2*burst || refused < burst/2 {
			t.Errorf("%d replies, of which %d are refusals", len(replies), refused)
		}
	})
}

func TestALongLineEndsTheConnection(t *testing.T) {
	longest := strings.Repeat(" ", wire.MaxControlLine-len(ping)+1) + ping
	replies := converse(t, longest+"  "+longest+ping)
	if len(replies) != 2 || replies[0].Error != nil || !strings.Contains(replies[1].Error.Message, "too long") {
		t.Errorf("got %+v", replies)
	}
}

func FuzzServe(f *testing.F) {
	for _, seed := range []string{
		ping, "\uFEFF" + ping + "\r\n\n[]\nnull", `{"id":{},"method":"list","params":null}`, "{\"id\":\"\xff\"}",
		`{"method":"spawn","params":{"cpus":-1,"memory":"1e99G","parent":"other"}}`,
		`{"method":"run","params":{"command":"x","timeout":1e300,"stdin":"?","base64":true}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		lines := 0
		for range strings.Lines(input) {
			lines++
		}
		if replies := converse(t, input); len(replies) != lines && len(input) < wire.MaxControlLine {
			t.Errorf("%d replies to %d lines", len(replies), lines)
		}
	})
}
