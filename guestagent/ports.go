package guestagent

import (
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"sandbox-mcp/internal/wire"
)

func connect(_ context.Context, port int, s *wire.Stream) (wire.None, error) {
	c, err := dialLocal(port)
	if err != nil {
		return wire.None{}, err
	}
	_ = s.Accept() // a caller that has gone ends Join
	s.Join(c)
	return wire.None{}, nil
}

// dialLocal reaches a server whichever of the guest's addresses it bound.
func dialLocal(port int) (*net.TCPConn, error) {
	dial := func(addr netip.Addr) (*net.TCPConn, error) {
		return net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, uint16(port))))
	}
	c, err := dial(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	if err == nil {
		return c, nil
	}
	if c, err := dial(netip.IPv6Loopback()); err == nil {
		return c, nil
	}
	for _, addr := range listeners(port) {
		if c, err := dial(addr); err == nil {
			return c, nil
		}
	}
	return nil, err
}

func (a *agent) listening(_ context.Context, port int) (bool, error) {
	return a.system.listening(port), nil
}

func listeners(port int) (addrs []netip.Addr) {
	const listenState = "0A"
	suffix := fmt.Sprintf(":%04X", port)
	for _, file := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := os.ReadFile(file) // the second is missing without IPv6
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) < 4 || fields[3] != listenState || !strings.HasSuffix(fields[1], suffix) {
				continue
			}
			raw, _ := hex.DecodeString(strings.TrimSuffix(fields[1], suffix))
			for word := range slices.Chunk(raw, 4) { // printed as little-endian words
				slices.Reverse(word)
			}
			if addr, ok := netip.AddrFromSlice(raw); ok {
				addrs = append(addrs, addr.Unmap())
			}
		}
	}
	return addrs
}
