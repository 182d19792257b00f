//go:build linux

package boot

import (
	"fmt"
	"net"

	"github.com/mdlayher/vsock"
	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
)

func connectVsock() (net.Conn, error) {
	listener, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, wire.VsockPort, nil)
	if err != nil {
		return nil, fmt.Errorf("listen for the host: %w", err)
	}
	c, wake, err := acceptHost(listener)
	if err != nil {
		return nil, err
	}
	random, err := openRandom()
	if err != nil {
		return nil, err
	}
	defer random.Close()
	return c, diverge(random, wake)
}

// acceptHost hangs up on every peer but the host, and closes the listener
// before any command runs, so that none finds anything to dial.
func acceptHost(listener net.Listener) (net.Conn, wire.Wake, error) {
	defer listener.Close()
	for {
		c, err := listener.Accept()
		if err != nil {
			return nil, wire.Wake{}, fmt.Errorf("wait for the host: %w", err)
		}
		if peer, ok := c.RemoteAddr().(*vsock.Addr); ok && peer.ContextID == vsock.Host {
			if wake, err := wire.ReadWake(c); err == nil && wake.Marker != (wire.Wake{}).Marker {
				return c, wake, nil
			}
		}
		c.Close()
	}
}
