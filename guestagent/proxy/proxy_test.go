package proxy

import (
	"bufio"
	"strings"
	"testing"

	"sandbox-mcp/internal/wire"
)

func read(head string) (request, error) { return readRequest(bufio.NewReader(strings.NewReader(head))) }

func TestRequests(t *testing.T) {
	for head, want := range map[string]request{
		"CONNECT [::1]:443 HTTP/1.1\r\nproxy-authorization: Basic abc\r\n\r\n": {to: wire.Destination{Host: "::1", Port: 443}, login: "abc"},
		"GET http://a.test/b%2Fc?d HTTP/1.1\r\nHost: a.test\r\nProxy-Authorization: Basic abc\r\nConnection: keep-alive\r\n\r\n": {
			to: wire.Destination{Host: "a.test", Port: 80}, login: "abc",
			onward: []byte("GET /b%2Fc?d HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n"),
		},
	} {
		if got, err := read(head); err != nil || got.to != want.to || got.login != want.login || string(got.onward) != string(want.onward) {
			t.Errorf("%q gave %+v (%q), %v", head, got, got.onward, err)
		}
	}
	for _, head := range []string{"", "GET / HTTP/1.1\r\n\r\n", "GET ftp://a.test/ HTTP/1.1\r\n\r\n", "CONNECT a.test:443 HTTP/1.1\r\nHost"} {
		if _, err := read(head); err == nil {
			t.Errorf("%q was taken", head)
		}
	}
}

func FuzzReadRequest(f *testing.F) {
	f.Add("GET http://a.test/ HTTP/1.1\r\nProxy-Authorization: Basic abc\r\n\r\n")
	f.Fuzz(func(t *testing.T, head string) {
		if req, err := read(head); err == nil && strings.Contains(strings.ToLower(string(req.onward)), "\nproxy-authorization:") {
			t.Errorf("the login goes on: %q", req.onward)
		}
	})
}
