//go:build linux

package netif

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"sandbox-mcp/internal/wire"
)

// names is the made-up addresses. A name keeps its own for as long as the agent runs.
type names struct {
	mu     sync.Mutex
	byName map[string]netip.Addr
	byAddr map[netip.Addr]string
	last   netip.Addr
}

// assign is false once the addresses have run out.
func (n *names) assign(name string) (netip.Addr, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byName == nil {
		n.byName, n.byAddr, n.last = map[string]netip.Addr{}, map[netip.Addr]string{}, ownAddr
	}
	if _, known := n.byName[name]; !known && madeUp.Contains(n.last.Next()) {
		n.last = n.last.Next()
		n.byName[name], n.byAddr[n.last] = n.last, name
	}
	addr, ok := n.byName[name]
	return addr, ok
}

// of returns the name behind a made-up address, if any, and any other address as it is.
func (n *names) of(addr netip.Addr) string {
	if !madeUp.Contains(addr) {
		return addr.String()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.byAddr[addr]
}

func (n *network) serveDNS(queries *net.UDPConn) {
	const maxPending = 64
	pending := make(chan struct{}, maxPending)
	for packet := make([]byte, 1500); ; {
		size, from, err := queries.ReadFromUDPAddrPort(packet)
		if err != nil {
			continue
		}
		query, ok := readQuery(packet[:size])
		if !ok {
			continue
		}
		pending <- struct{}{}
		go func() {
			defer func() { <-pending }()
			reply := n.answer(query)
			if packed, err := reply.Pack(); err == nil {
				_, _ = queries.WriteToUDPAddrPort(packed, from) // the asker may have gone
			}
		}()
	}
}

func readQuery(packet []byte) (query dnsmessage.Message, ok bool) {
	ok = query.Unpack(packet) == nil && !query.Response && len(query.Questions) == 1
	return query, ok
}

// answer has only IPv4 addresses to give. It asks the keeper each time, so a new approval counts at once.
func (n *network) answer(query dnsmessage.Message) dnsmessage.Message {
	question := query.Questions[0]
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true},
		Questions: query.Questions,
	}
	if question.Type != dnsmessage.TypeA {
		return reply
	}
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	reply.RCode = dnsmessage.RCodeNameError
	if allowed, _ := wire.Resolve.Call(context.Background(), n.keeper, name); !allowed {
		return reply
	}
	if addr, ok := n.names.assign(name); ok {
		reply.RCode = dnsmessage.RCodeSuccess
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60},
			Body:   &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	return reply
}
