package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// restClient calls a server with one key, and ends the test when a call goes wrong.
type restClient struct{ url, key string }

// httpServe starts `serve --http`, which lasts until the test ends.
func httpServe(t *testing.T, home *testkit.Home, flags ...string) (restClient, *testkit.HTTPServer) {
	t.Helper()
	server, err := home.ListenHTTP(flags...)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	return restClient{server.URL, server.Token}, server
}

// open sends a request such as "GET /metrics", with headers as pairs of name and value. hangUp ends it early.
func (c restClient) open(t *testing.T, request, body string, headers ...string) (status int, response *bufio.Reader, hangUp func()) {
	t.Helper()
	ctx, hangUp := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(hangUp)
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))
	testkit.Check(t, err)
	r.Header.Set("Authorization", "Bearer "+c.key)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	answer, err := http.DefaultClient.Do(r)
	testkit.Check(t, err)
	t.Cleanup(func() { answer.Body.Close() })
	return answer.StatusCode, bufio.NewReader(answer.Body), hangUp
}

// expect returns the body of a response that must have the status.
func (c restClient) expect(t *testing.T, status int, request, body string, headers ...string) string {
	t.Helper()
	got, response, _ := c.open(t, request, body, headers...)
	text, err := io.ReadAll(response)
	testkit.Check(t, err)
	if got != status {
		t.Fatalf("%s %v: want status %d, got %d: %.500s", request, headers, status, got, text)
	}
	return string(text)
}

// call calls a tool that must succeed.
func (c restClient) call(t *testing.T, tool string, a args) testkit.Fields {
	t.Helper()
	return decode[testkit.Fields](t, c.expect(t, http.StatusOK, "POST /v1/tools/"+tool, httpEncode(t, a)))
}

func httpEncode(t *testing.T, a args) string {
	t.Helper()
	encoded, err := json.Marshal(a)
	testkit.Check(t, err)
	return string(encoded)
}

// httpLine returns the rest of the next line that starts with prefix.
func httpLine(t *testing.T, r *bufio.Reader, prefix string) string {
	t.Helper()
	for {
		line, err := r.ReadString('\n')
		testkit.Check(t, err)
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), prefix); ok {
			return rest
		}
	}
}

// httpBearer is a transport that adds a token.
type httpBearer string

func (b httpBearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}
