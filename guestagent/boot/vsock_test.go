//go:build linux

package boot

import (
	"bytes"
	"errors"
	"net"
	"testing"

	"github.com/mdlayher/vsock"

	"sandbox-mcp/internal/wire"
)

// peer is a connection that can only be identified, read and closed.
type peer struct {
	net.Conn
	addr   net.Addr
	says   *bytes.Reader
	closed bool
}

func (p *peer) RemoteAddr() net.Addr       { return p.addr }
func (p *peer) Read(b []byte) (int, error) { return p.says.Read(b) }
func (p *peer) Close() error               { p.closed = true; return nil }

func from(cid uint32) *peer {
	return &peer{addr: &vsock.Addr{ContextID: cid}, says: bytes.NewReader(wire.NewWake().Bytes())}
}

// backlog is a listener that fails once its peers have been accepted.
type backlog struct {
	net.Listener
	peers  []*peer
	closed bool
}

func (b *backlog) Close() error { b.closed = true; return nil }

func (b *backlog) Accept() (net.Conn, error) {
	if len(b.peers) == 0 {
		return nil, net.ErrClosed
	}
	next := b.peers[0]
	b.peers = b.peers[1:]
	return next, nil
}

func TestOnlyTheHostIsAccepted(t *testing.T) {
	const ownCID = 3
	strangers := []*peer{from(vsock.Hypervisor), from(vsock.Local), from(ownCID), {addr: &net.UnixAddr{}}}
	saving, host := from(vsock.Host), from(vsock.Host)
	saving.says.Reset(wire.Wake{}.Bytes())
	strangers = append(strangers, saving)
	listener := &backlog{peers: append(strangers, host, from(vsock.Host))}
	if c, _, err := acceptHost(listener); err != nil || c != host || host.closed {
		t.Errorf("got %v, %v; want the host's first connection, open", c, err)
	}
	for _, stranger := range strangers {
		if !stranger.closed {
			t.Errorf("%v was left connected", stranger.addr)
		}
	}
	if !listener.closed {
		t.Error("the agent still listens")
	}
}

func TestAFailedListenerIsAnError(t *testing.T) {
	if _, _, err := acceptHost(&backlog{peers: []*peer{from(vsock.Local)}}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v, want the listener's error", err)
	}
}
