package devtools

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
)

// impostor returns a browser that answers a session's first request with the messages, and hangs up.
func impostor(t *testing.T, messages ...string) Browser {
	server := httptest.NewServer(websocket.Handler(func(socket *websocket.Conn) {
		var request string
		for err := websocket.Message.Receive(socket, &request); err == nil && len(messages) > 0; messages = messages[1:] {
			err = websocket.Message.Send(socket, messages[0])
		}
	}))
	t.Cleanup(server.Close)
	return func(context.Context) (io.ReadWriteCloser, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}
}

func TestABrowserCannotFillTheHost(t *testing.T) {
	flood := slices.Repeat([]string{`{"method": "Flood"}`}, 2*maxEvents)
	s, err := impostor(t, append(flood, strings.Repeat(" ", maxMessage+1))...).Attach(t.Context(), "tab")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := do(t.Context(), s, "Any", params{}); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("a message over the limit gave %v", err)
	}
	if kept := len(s.TakeEvents()); kept != maxEvents {
		t.Errorf("%d events were kept", kept)
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(`{"method": "Runtime.consoleAPICalled", "params": {"type": "log", "args": [{"type": "object", "objectId": "1"}]}}`, `{"id": 1, "result": {}}`)
	f.Add(`{"method": "Runtime.exceptionThrown", "params": {"exceptionDetails": {"exception": null}}}`, `{"id": 1, "error": {}}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		page, err := impostor(t, first, second).Page(t.Context(), "tab")
		if err != nil {
			t.Fatal(err)
		}
		defer page.Close()
		for _, text := range []string{first, second} {
			var m message
			if json.Unmarshal([]byte(text), &m) == nil {
				if e, ok := readEntry(m.Event); ok && !strings.HasPrefix(e.String(), "[") {
					t.Errorf("%s has no level", text)
				}
			}
		}
		_, _ = page.Evaluate(t.Context(), "1") // it must end, and not panic
	})
}
