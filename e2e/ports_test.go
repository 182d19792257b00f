package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"sandbox-mcp/internal/testkit"
)

// guestServer listens on the address and port it is given. A connection's first byte picks its behaviour.
const guestServer = `
import socket, sys, threading

def serve(c):
    with c:
        mode = c.recv(1)
        if mode == b"e":  # echo, once the input has ended
            c.sendall(c.makefile("rb").read())
        elif mode == b"h":  # hang up first, then listen
            c.shutdown(socket.SHUT_WR)
            print("heard", c.makefile().read(), flush=True)
        elif mode == b"f":  # flood, until the reader stalls
            c.settimeout(1)
            try:
                for _ in range(4096):
                    c.sendall(bytes(65536))
            except TimeoutError:
                print("stalled", flush=True)
                c.settimeout(None)
                c.recv(1)

address, port = sys.argv[1], int(sys.argv[2])
listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
print("listening", flush=True)
while True:
    threading.Thread(target=serve, args=[listener.accept()[0]]).start()
`

func TestPorts(t *testing.T) {
	steps{
		{"every loopback", portsEveryLoopback},
		{"nothing listens", portsNothingListens},
		{"choice of host port", portsOnTheHost},
		{"half-close", portsHalfClose},
		{"short connections", portsShortConnections},
		{"stalled reader", portsStalledReader},
	}.run(t, drivers...)
}

func portsEveryLoopback(t *testing.T, c *client) {
	for _, bound := range []string{"127.0.0.1", "::1", "0.0.0.0", "::"} {
		_, port := c.forward(t, bound)
		echo(t, "127.0.0.1", port)
		echo(t, "::1", port)
	}
}

func portsNothingListens(t *testing.T, c *client) {
	noted(t, c.call(t, "expose", args{"port": freePort(t)}), "(?i)listen")
}

func portsOnTheHost(t *testing.T, c *client) {
	same, chosen := freePort(t), freePort(t)
	equal(t, "default host port", c.call(t, "expose", args{"port": same}).HostPort, same)
	equal(t, "chosen host port", c.call(t, "expose", args{"port": 81, "host_port": chosen}).HostPort, chosen)

	_, taken := listen(t, 0)
	c.refuses(t, "expose", args{"port": 82, "host_port": taken}, strconv.Itoa(taken))
	if got := c.call(t, "expose", args{"port": taken}).HostPort; got == taken || got == 0 {
		t.Errorf("host port = %d, and %d is taken", got, taken)
	}

	c.call(t, "unexpose", args{"port": chosen})
	listen(t, chosen)
	c.refuses(t, "unexpose", args{"port": chosen}, strconv.Itoa(chosen))
}

func portsHalfClose(t *testing.T, c *client) {
	job, port := c.forward(t, "127.0.0.1")
	echo(t, "127.0.0.1", port)

	conn := dial(t, "127.0.0.1", port, "h")
	equal(t, "reply", readAll(t, conn), "")
	send(t, conn, "last words")
	testkit.Check(t, conn.CloseWrite())
	c.awaitOutput(t, job, "heard last words")
}

func portsShortConnections(t *testing.T, c *client) {
	const connections, slack = 2000, 10
	_, port := c.forward(t, "127.0.0.1")
	open := func() int {
		keeper, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", c.keeper(t).PID))
		testkit.Check(t, err)
		guest, err := strconv.Atoi(c.sh(t, `sed -n 's/^sockets: used //p' /proc/net/sockstat`))
		testkit.Check(t, err)
		return len(keeper) + guest
	}
	before := open()
	for range connections {
		echo(t, "127.0.0.1", port)
	}
	eventually(t, "descriptors to be closed", func() bool { return open() <= before+slack })
	equal(t, "connections served", c.call(t, "unexpose", args{"port": port}).Connections, connections)
}

func portsStalledReader(t *testing.T, c *client) {
	job, port := c.forward(t, "127.0.0.1")
	dial(t, "127.0.0.1", port, "f")
	c.awaitOutput(t, job, "stalled")
	equal(t, "output", c.sh(t, "echo hi"), "hi")
	echo(t, "127.0.0.1", port)
}

// The connections idle while the tests after this one run: t.Parallel waits for those.
func TestIdleConnectionStaysUp(t *testing.T) {
	const idle = 45 * time.Second // longer than the usual keep-alive and write timeouts
	conns := map[string]*net.TCPConn{}
	for _, tier := range drivers {
		c := connect(t, newHome(t, testkit.Options{Config: tier.settings(t, busyboxImage)}))
		c.call(t, "bg", args{"command": "nc -ll -p 7000 -e cat"})
		c.await(t, "netstat -ltn | grep :7000")
		port := c.call(t, "expose", args{"port": 7000, "host_port": freePort(t)}).HostPort
		conns[tier.name] = dial(t, "127.0.0.1", port, "before ")
	}
	idled := time.After(idle)
	t.Parallel()
	<-idled
	for name, conn := range conns {
		send(t, conn, "after")
		testkit.Check(t, conn.CloseWrite())
		equal(t, "echo on "+name, readAll(t, conn), "before after")
	}
}

// forward starts guestServer on an address and exposes it.
func (c *client) forward(t *testing.T, address string) (job string, hostPort int) {
	t.Helper()
	port := freePort(t)
	c.call(t, "write_file", args{"path": "server.py", "content": guestServer})
	job = c.call(t, "bg", args{"command": fmt.Sprint("python3 server.py ", address, " ", port)}).Name
	c.awaitOutput(t, job, "listening")
	r := c.call(t, "expose", args{"port": port})
	equal(t, "notes about a port that listens", len(r.Notes), 0)
	return job, r.HostPort
}

// echo checks guestServer's echo, which needs the host's half-close to arrive.
func echo(t *testing.T, address string, port int) {
	t.Helper()
	conn := dial(t, address, port, "ehello")
	defer conn.Close()
	testkit.Check(t, conn.CloseWrite())
	if got := readAll(t, conn); got != "hello" {
		t.Fatalf("echo through %s port %d = %q", address, port, got)
	}
}

func dial(t *testing.T, address string, port int, greeting string) *net.TCPConn {
	t.Helper()
	conn, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.ParseIP(address), Port: port})
	testkit.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	send(t, conn, greeting)
	return conn
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	testkit.Check(t, err)
}

func readAll(t *testing.T, conn net.Conn) string {
	t.Helper()
	testkit.Check(t, conn.SetReadDeadline(time.Now().Add(testkit.Patience)))
	data, err := io.ReadAll(conn)
	testkit.Check(t, err)
	return string(data)
}

// listen holds a port of the host's loopback, or any if port is 0, until the test ends.
func listen(t *testing.T, port int) (net.Listener, int) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	testkit.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener, testkit.PortOf(listener)
}

func freePort(t *testing.T) int {
	t.Helper()
	listener, port := listen(t, 0)
	listener.Close()
	return port
}

func TestAForwardThatMovesLeavesTheOthersRecorded(t *testing.T) {
	c := connect(t, busybox.project(t))
	first := c.call(t, "expose", args{"port": freePort(t)}).HostPort
	second := c.call(t, "expose", args{"port": freePort(t)}).HostPort
	c.cli(t, "stop", "default")
	listen(t, first)
	noted(t, c.exec(t, "true"), "is now taken")
	c.call(t, "unexpose", args{"port": second}) // which goes by the record
}
