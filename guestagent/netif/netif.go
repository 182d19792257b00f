//go:build linux

// Package netif is a sandbox's network, which has no network card. It answers
// DNS with a made-up address for each allowed name, catches every TCP
// connection that would leave, and asks the keeper to make it by name. It
// decides nothing: the policy is the keeper's.
package netif

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/internal/accept"
	"sandbox-mcp/internal/sched"
	"sandbox-mcp/internal/wire"
)

var (
	// agentAddr takes DNS over UDP, and the caught connections over TCP.
	agentAddr = netip.AddrPortFrom(netip.MustParseAddr(boot.Nameserver), 53)
	// madeUp is set aside for benchmarks, so no real host is in it. Its first address is the sandbox's own.
	madeUp  = netip.MustParsePrefix("198.18.0.0/15")
	ownAddr = madeUp.Addr().Next()
)

type network struct {
	keeper wire.Caller
	names  names
}

// Start sets the network up, and serves it for as long as the agent runs.
func Start(keeper wire.Caller) error {
	if err := errors.Join(routeToLoopback(), catchOutgoing()); err != nil {
		return err
	}
	queries, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(agentAddr))
	if err != nil {
		return err
	}
	caught, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(agentAddr))
	if err != nil {
		return err
	}
	n := &network{keeper: keeper}
	go n.serveDNS(queries)
	go accept.Each(caught.AcceptTCP, accept.AtMost(wire.MaxConnections, n.carryOrReset))
	return nil
}

func (n *network) carryOrReset(c *net.TCPConn) {
	sched.Deepen()
	if n.carry(c) != nil {
		_ = c.SetLinger(0) // a reset, which programs report at once
		c.Close()
	}
}

func (n *network) carry(c *net.TCPConn) error {
	to, err := originalDestination(c)
	if err != nil {
		return err
	}
	host := n.names.of(to.Addr())
	if to.Addr().IsLoopback() || host == "" {
		return errors.New("not a destination outside the sandbox")
	}
	s, err := wire.Dial.Open(context.Background(), n.keeper, wire.Destination{Host: host, Port: int(to.Port())})
	if err == nil {
		s.Join(c)
	}
	return err
}

func originalDestination(c *net.TCPConn) (to netip.AddrPort, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return to, err
	}
	closed := raw.Control(func(fd uintptr) {
		var buffer *unix.IPv6Mreq // only for its size: it receives a sockaddr_in
		if buffer, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
			to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(buffer.Multiaddr[4:8])), binary.BigEndian.Uint16(buffer.Multiaddr[2:4]))
		}
	})
	return to, errors.Join(closed, err)
}
