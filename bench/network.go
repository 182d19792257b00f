package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"sandbox-mcp/internal/testkit"
)

// downloader makes one connection after another, sends a request on each, and
// prints the nanoseconds until the end of the reply.
const downloader = `
import socket, sys, time
host, port, count, size = sys.argv[1], *map(int, sys.argv[2:5])
request = sys.argv[5].format(size=size, host=f"{host}:{port}").replace("|", "\r\n").encode()
address, block = (socket.gethostbyname(host), port), bytearray(1 << 20)
for _ in range(count):
    start, got = time.perf_counter_ns(), 0
    with socket.socket() as c:
        c.connect(address)
        c.sendall(request)
        while n := c.recv_into(block):
            got += n
    print(time.perf_counter_ns() - start)
    assert got >= size, got
`

// A transfer is work for the downloader.
type transfer struct {
	serve       func(net.Listener)
	request     string // with | for the end of a line
	count, size int
}

func networkRows() []row {
	overHTTP := transfer{serveHTTP, "GET /{size} HTTP/1.1|Host: {host}|Connection: close||", 5, bulkMiB << 20}
	overTCP := transfer{serveTCP, "{size}|", 5, bulkMiB << 20}
	exchange := transfer{serveTCP, "{size}|", 1000, 64}
	return []row{
		{"1 GiB from the host over HTTP, container (against direct loopback)", "ms", overHTTP.inside, overHTTP.direct, 4},
		{"1 GiB from the host over TCP, container (against direct loopback)", "ms", overTCP.inside, overTCP.direct, 4},
		{name: "time added to a new connection to the host, container", unit: "ms", measure: exchange.added, target: 0.5},
		{name: "`install` of an installed package, container", unit: "ms", measure: container.with(repeated(5, "install", args{"packages": "bash"}))},
		{name: "`git_clone` of a small repository over TLS, container", unit: "ms", measure: smallClone},
		{name: "`network_info`, container", unit: "ms", measure: container.with(repeated(300, "network_info", args{}))},
	}
}

// repeated times a call while a sandbox runs.
func repeated(n int, tool string, a args) func(*client) (samples, error) {
	return func(c *client) (samples, error) {
		if _, err := c.call("exec", args{"command": "true"}); err != nil {
			return nil, err
		}
		return c.repeat(n, tool, a, 0)
	}
}

var zeros = make([]byte, 1<<20)

func sendZeros(w io.Writer, size int) {
	for ; size > 0; size -= len(zeros) {
		if _, err := w.Write(zeros[:min(size, len(zeros))]); err != nil {
			return
		}
	}
}

func serveHTTP(listener net.Listener) {
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // until the listener is closed
		size, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Content-Length", strconv.Itoa(size))
		sendZeros(w, size)
	}))
}

func serveTCP(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		var size int
		if _, err := fmt.Fscanln(bufio.NewReader(conn), &size); err == nil {
			sendZeros(conn, size)
		}
		conn.Close()
	}
}

// measure starts the server, and has run give the downloader's command line to a shell that knows the server as host.
func (t transfer) measure(host string, run func(command string, port int) (string, error)) (samples, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	go t.serve(listener)
	port := testkit.PortOf(listener)
	output, err := run(fmt.Sprintf("%s -c '%s' %s %d %d %d '%s'", python, downloader, host, port, t.count+warmUps(t.count), t.size, t.request), port)
	if err != nil {
		return nil, err
	}
	lines := strings.NewReader(output)
	return timings(t.count, func() (elapsed time.Duration, err error) {
		_, err = fmt.Fscan(lines, &elapsed)
		return elapsed, err
	})
}

func (t transfer) direct() (samples, error) {
	return t.measure("127.0.0.1", func(command string, _ int) (string, error) {
		output, err := exec.Command("sh", "-c", command).Output()
		return string(output), err
	})
}

func (t transfer) inside() (samples, error) {
	return t.measure("host.sandbox.internal", func(command string, port int) (output string, err error) {
		_, err = withNetwork(fmt.Sprintf("host_ports = [%d]", port), nil, func(c *client) (samples, error) {
			r, err := c.call("exec", args{"command": command})
			if err == nil {
				output = r.Stdout
			}
			return nil, err
		})
		return output, err
	})
}

// added is the time inside, less the median of the time outside.
func (t transfer) added() (samples, error) {
	direct, err := t.direct()
	if err != nil {
		return nil, err
	}
	inside, err := t.inside()
	for i := range inside {
		inside[i] -= direct.percentile(50)
	}
	return inside, err
}

// withNetwork runs work on a container with a line of network settings and more variables.
func withNetwork(setting string, env []string, work func(*client) (samples, error)) (samples, error) {
	home, err := container.project(env...)
	if err != nil {
		return nil, err
	}
	if home, err = home.WithTables("[network]\n" + setting); err != nil {
		return nil, err
	}
	return serve(home, work)
}

// withRepository runs work on a container that reaches a small repository at tourHost.
func withRepository(work func(*client) (samples, error)) (samples, error) {
	dir, err := os.MkdirTemp("", "sandbox-mcp-repository-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	git, _, err := testkit.GitServer(dir)
	if err != nil {
		return nil, err
	}
	internet, err := testkit.NewInternet(git)
	if err != nil {
		return nil, err
	}
	s, err := withNetwork(fmt.Sprintf("allow = [%q]", tourHost), append(internet.Env(), "SANDBOX_MCP_POOL=1"), work)
	return s, errors.Join(err, internet.Close())
}

func smallClone() (samples, error) {
	count := 0
	return withRepository(func(c *client) (samples, error) {
		return timings(20, func() (time.Duration, error) {
			count++
			return timed(func() error {
				_, err := c.call("git_clone", args{"repo": "https://" + tourHost + "/small.git", "path": fmt.Sprint("clone-", count)})
				return err
			})
		})
	})
}
