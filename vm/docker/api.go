package docker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"sandbox-mcp/internal/clip"
)

// engine is a client of the Engine API. Its paths carry no version: Docker and
// Podman then use their newest, and what is used here is the same in all.
type engine struct {
	Endpoint
	transport *http.Transport
}

const maxReply = 4 << 20

func connect(e Endpoint) *engine {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return e.dial(ctx) }
	return &engine{e, &http.Transport{DialContext: dial, IdleConnTimeout: 5 * time.Second, DisableCompression: true}}
}

func (e *engine) close() { e.transport.CloseIdleConnections() }

// refusal is an error that the engine answered with.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return "the engine says: " + r.message }

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

// says reports whether err is a refusal that holds words, in any case.
func says(err error, words string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && strings.Contains(strings.ToLower(r.message), words)
}

func printable(text string) string {
	text, _ = clip.Clean([]byte(text[:min(len(text), 1000)]))
	return strings.TrimSpace(text)
}

func refusalOf(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxReply)) // the status is enough
	reason := struct{ Message string }{response.Status + " " + string(body)}
	_ = json.Unmarshal(body, &reason) // a proxy answers in text
	return &refusal{response.StatusCode, printable(reason.Message)}
}

func (e *engine) unreachable(err error) error {
	advice := "start it, or change DOCKER_HOST"
	if errors.Is(err, fs.ErrPermission) {
		advice = "join the group that owns its socket, or use a rootless engine"
	}
	host := e.Host
	if u, err := url.Parse(host); err == nil && u.User != nil {
		host = u.Redacted()
	}
	return fmt.Errorf("reach the container engine at %s: %w; %s", host, err, advice)
}

// send makes a request and returns the body of a successful reply.
func (e *engine) send(ctx context.Context, method, path, contentType string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://engine"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return nil, e.unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, refusalOf(response)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxReply))
}

// do makes a request that has no body, and whose reply does not matter.
func (e *engine) do(ctx context.Context, method, path string) error {
	_, err := e.send(ctx, method, path, "", nil)
	return err
}

// remove deletes what may be gone already.
func (e *engine) remove(ctx context.Context, path string) error {
	if err := e.do(ctx, http.MethodDelete, path); !hasStatus(err, http.StatusNotFound) {
		return err
	}
	return nil
}

func post[T any](ctx context.Context, e *engine, path string, body T) error {
	text, err := json.Marshal(body)
	if err == nil {
		_, err = e.send(ctx, http.MethodPost, path, "application/json", text)
	}
	return err
}

func get[T any](ctx context.Context, e *engine, path string) (reply T, err error) {
	text, err := e.send(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(text, &reply); err != nil {
		return reply, e.unreachable(fmt.Errorf("what answers there is no Docker or Podman engine (%w)", err))
	}
	return reply, nil
}

// attach returns a container's stdin and stdout. Its stderr goes to console as stdout is read.
func (e *engine) attach(ctx context.Context, container string, console io.Writer) (io.ReadWriteCloser, error) {
	request, err := http.NewRequest(http.MethodPost, "http://engine/containers/"+container+"/attach?stream=1&stdin=1&stdout=1&stderr=1", nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"tcp"}}
	c, err := e.dial(ctx)
	if err != nil {
		return nil, e.unreachable(err)
	}
	defer context.AfterFunc(ctx, func() { c.Close() })()
	replies := bufio.NewReaderSize(c, 64<<10)
	var response *http.Response
	if err = request.Write(c); err == nil {
		response, err = http.ReadResponse(replies, request) //nolint:bodyclose // the body is the connection
	}
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = refusalOf(response)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.WriteCloser
	}{&stdout{frames: replies, stderr: console}, c}, nil
}
