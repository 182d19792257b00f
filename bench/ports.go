package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"time"

	"sandbox-mcp/internal/testkit"
)

const bulkMiB = 1024

// sender prints its port, and sends bulkMiB to every connection.
var sender = fmt.Sprintf(`
import contextlib, socket
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
block = bytes(1 << 20)
while True:
    with contextlib.suppress(OSError), listener.accept()[0] as c:
        for _ in range(%d):
            c.sendall(block)
`, bulkMiB)

// python is the same program on the host and in the host image.
const python = "/usr/bin/python3"

// A quarter of the speed is four times the time.
func portRows() []row {
	return []row{{"1 GiB through `expose`, container (against direct loopback)", "ms", container.with(bulkExposed), bulkDirect, 4}}
}

func bulkDirect() (samples, error) {
	cmd := exec.Command(python, "-c", sender)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var port int
	if _, err := fmt.Fscan(stdout, &port); err != nil {
		return nil, fmt.Errorf("read the sender's port: %w", err)
	}
	return receive(port)
}

func bulkExposed(c *client) (samples, error) {
	if _, err := c.call("bg", args{"name": "sender", "command": python + " -c '" + sender + "'"}); err != nil {
		return nil, err
	}
	logs, err := c.call("logs", args{"name": "sender", "until": `\d+`, "wait": 30})
	if err != nil {
		return nil, err
	}
	var port int
	if _, err := fmt.Sscan(logs.Output, &port); err != nil {
		return nil, fmt.Errorf("read the sender's port: %v", logs)
	}
	forward, err := c.call("expose", args{"port": port})
	if err != nil {
		return nil, err
	}
	return receive(forward.HostPort)
}

func receive(port int) (samples, error) {
	block := make([]byte, 1<<20)
	return timings(5, func() (time.Duration, error) {
		start := time.Now()
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return 0, err
		}
		err = conn.SetDeadline(start.Add(testkit.Patience))
		for i := 0; i < bulkMiB && err == nil; i++ {
			_, err = io.ReadFull(conn, block)
		}
		return time.Since(start), errors.Join(err, conn.Close())
	})
}
