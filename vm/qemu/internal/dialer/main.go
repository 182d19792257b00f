//go:build linux && slow

// Dialer tries the agent's vsock port from inside a test's guest. It also dials
// a port of its own, to show that a refusal is not for want of a route.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mdlayher/vsock"
	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "dialer:", err)
		os.Exit(1)
	}
}

func run() error {
	const ownPort = wire.VsockPort + 1
	if line, _ := os.ReadFile("/proc/cmdline"); !slices.Contains(strings.Fields(string(line)), wire.VsockParameter) {
		return errors.New("this runs only in a guest whose agent is on vsock")
	}
	own, err := vsock.ContextID()
	if err != nil {
		return err
	}
	listener, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, ownPort, nil)
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Printf("loopback: itself %s, agent %s\n", dial(vsock.Local, ownPort), dial(vsock.Local, wire.VsockPort))
	fmt.Printf("own address: itself %s, agent %s\n", dial(own, ownPort), dial(own, wire.VsockPort))
	return nil
}

func dial(cid, port uint32) string {
	c, err := vsock.Dial(cid, port, nil)
	switch {
	case errors.Is(err, unix.ECONNRESET):
		return "refused"
	case err != nil:
		return err.Error()
	}
	c.Close()
	return "reached"
}
