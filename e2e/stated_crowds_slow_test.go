//go:build slow

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

// The tests here go one past each limit in docs/ on how many things are open at once.

func TestSlowOneRunTooMany(t *testing.T) {
	const mayWait = 1000
	c := connect(t, busybox.project(t).With("SANDBOX_MCP_MAX_RUNS=1", "SANDBOX_MCP_REPLY_WITHIN=10m"))
	endFirst := runUnderway(t, c)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	outcomes := make(chan error, mayWait+1)
	for range mayWait + 1 {
		go func() {
			_, err := testkit.Succeeded(c.try(ctx, "run", args{"code": "true"}))
			outcomes <- err
		}()
	}
	matches(t, fmt.Sprint(<-outcomes), "1000 runs are waiting, which is the limit")
	equal(t, "another tool's output", c.sh(t, "echo hi"), "hi")
	giveUp()
	for range mayWait {
		if err := <-outcomes; !errors.Is(err, context.Canceled) {
			t.Fatalf("a run that should have waited ended with %v", err)
		}
	}
	endFirst()
	eventually(t, "room for a run", func() bool {
		r, err := c.try(t.Context(), "run", args{"code": "echo hi"})
		return err == nil && r.Stdout == "hi\n"
	})
	c.withinMemory(t)
}

func TestSlowOneRequestTooMany(t *testing.T) {
	c, server := httpServe(t, busybox.project(t))
	var hangUp func()
	for i := range 1024 {
		var status int
		if status, _, hangUp = c.open(t, "GET /v1/events", ""); status != http.StatusOK {
			t.Fatalf("request %d has status %d", i+1, status)
		}
	}
	matches(t, c.expect(t, http.StatusTooManyRequests, "GET /v1/tools", ""), "1024 requests are open, which is the limit")
	hangUp()
	eventually(t, "room for a request", func() bool {
		status, _, _ := c.open(t, "POST /v1/tools/list_all", "")
		return status == http.StatusOK
	})
	heldAtMost(t, memoryCap, testkit.Process{PID: server.Process.Pid})
}

func TestSlowOneSessionTooMany(t *testing.T) {
	c, server := httpServe(t, busybox.project(t))
	web := &http.Client{Transport: httpBearer(c.key), Timeout: testkit.Patience}
	post := func(session, message string) (status int, newSession string) {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.url+"/mcp", strings.NewReader(`{"jsonrpc": "2.0", "id": 1, `+message+`}`))
		testkit.Check(t, err)
		r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {session}}
		answer, err := web.Do(r)
		testkit.Check(t, err)
		defer answer.Body.Close()
		_, err = io.Copy(io.Discard, answer.Body)
		testkit.Check(t, err)
		return answer.StatusCode, answer.Header.Get("Mcp-Session-Id")
	}
	begin := func() string {
		_, session := post("", `"method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}`)
		return session
	}
	ping := func(session string) int {
		status, _ := post(session, `"method": "ping"`)
		return status
	}
	oldest, second := begin(), begin()
	for range 1024 - 2 {
		begin()
	}
	equal(t, "the oldest session, at the limit", ping(oldest), http.StatusOK)
	equal(t, "one more", ping(begin()), http.StatusOK)
	eventually(t, "the end of the oldest session", func() bool { return ping(oldest) == http.StatusNotFound })
	equal(t, "the second oldest", ping(second), http.StatusOK)
	heldAtMost(t, memoryCap, testkit.Process{PID: server.Process.Pid})
}

// manyFiles begins a Python program that opens thousands of sockets.
const manyFiles = `
import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
`

func TestSlowOneConnectionTooManyIn(t *testing.T) {
	c := connect(t, host.project(t))
	c.call(t, "write_file", args{"path": "greet.py", "content": manyFiles + `
import selectors
listener, waiting = socket.create_server(("127.0.0.1", 7000)), selectors.DefaultSelector()
waiting.register(listener, selectors.EVENT_READ)
print("listening", flush=True)
while True:
    for key, _ in waiting.select():
        if key.fileobj is listener:
            c = listener.accept()[0]
            c.send(b"!")
            waiting.register(c, selectors.EVENT_READ)
        else:
            waiting.unregister(key.fileobj).fileobj.close()
`})
	c.awaitOutput(t, c.call(t, "bg", args{"command": "python3 greet.py"}).Name, "listening")
	port := c.call(t, "expose", args{"port": 7000}).HostPort
	greeted := func(conn net.Conn, within time.Duration) error {
		testkit.Check(t, conn.SetReadDeadline(time.Now().Add(within)))
		_, err := conn.Read(make([]byte, 1))
		return err
	}
	var last net.Conn
	for range 2048 {
		last = dial(t, "127.0.0.1", port, "")
		testkit.Check(t, greeted(last, testkit.Patience))
	}
	extra := dial(t, "127.0.0.1", port, "")
	equal(t, "a command's output", c.sh(t, "echo hi"), "hi")
	if err := greeted(extra, 300*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("connection 2049 should wait, but reading gave %v", err)
	}
	last.Close()
	testkit.Check(t, greeted(extra, testkit.Patience))
	c.withinMemory(t)
}

func TestSlowOneConnectionTooManyOut(t *testing.T) {
	listener, port := listen(t, 0)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // the guest checks the echo
			}()
		}
	}()
	c := connectWith(t, host, fmt.Sprintf("[network]\nhost_ports = [%d]", port))
	ran(t, c.call(t, "python", args{"code": manyFiles + fmt.Sprintf(`
def connect():
    c = socket.create_connection(("host.sandbox.internal", %d))
    c.send(b"\0")
    return c
held = []
for _ in range(1024):
    held.append(connect())
    assert held[-1].recv(1)
extra = connect()
extra.settimeout(0.3)
try:
    extra.recv(1)
except TimeoutError:
    print("waits")
held.pop().close()
extra.settimeout(None)
print(len(extra.recv(1)))
`, port)}), 0, "waits\n1\n")
	c.withinMemory(t)
}
