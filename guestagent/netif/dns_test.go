//go:build linux

package netif

import (
	"context"
	"net/netip"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"sandbox-mcp/internal/wire"
)

// allowingOne is a keeper that allows one name.
type allowingOne struct{ wire.Caller }

func (allowingOne) Call(_ context.Context, _ string, name []byte) ([]byte, error) {
	if string(name) == `"example.com"` {
		return []byte("true"), nil
	}
	return []byte("false"), nil
}

func FuzzQueries(f *testing.F) {
	const header = "\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"
	f.Add([]byte(header + "\x07Example\x03com\x00\x00\x01\x00\x01"))
	f.Add([]byte(header + "\x05other\x00\x00\x01\x00\x01"))
	f.Add([]byte(header + "\xc0\x0c\x00\x01\x00\x01"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		query, ok := readQuery(packet)
		if !ok {
			return
		}
		n := &network{keeper: allowingOne{}}
		for _, answer := range n.answer(query).Answers {
			if name := n.names.of(netip.AddrFrom4(answer.Body.(*dnsmessage.AResource).A)); name != "example.com" {
				t.Errorf("%q got the address of %q", answer.Header.Name, name)
			}
		}
	})
}
