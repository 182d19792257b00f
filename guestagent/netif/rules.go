//go:build linux

package netif

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const loopbackIndex = 1 // in every network namespace

// routeToLoopback gives the sandbox an address, which resolvers look for before
// they ask for one, and sends everything to loopback, where the rules catch it.
func routeToLoopback() error {
	c, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer c.Close()
	add := func(kind netlink.HeaderType, header []byte, attributes ...netlink.Attribute) error {
		encoded, err := netlink.MarshalAttributes(attributes)
		if err == nil {
			_, err = c.Execute(netlink.Message{
				Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | netlink.Create},
				Data:   append(header, encoded...),
			})
		}
		return err
	}
	index, own := binary.NativeEndian.AppendUint32(nil, loopbackIndex), ownAddr.AsSlice()
	ifaddrmsg := append([]byte{unix.AF_INET, 32, 0, unix.RT_SCOPE_UNIVERSE}, index...)
	rtmsg := []byte{unix.AF_INET, 0, 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_STATIC, unix.RT_SCOPE_LINK, unix.RTN_UNICAST, 0, 0, 0, 0}
	err = errors.Join(
		add(unix.RTM_NEWADDR, ifaddrmsg, netlink.Attribute{Type: unix.IFA_LOCAL, Data: own}),
		add(unix.RTM_NEWROUTE, rtmsg, netlink.Attribute{Type: unix.RTA_OIF, Data: index}, netlink.Attribute{Type: unix.RTA_PREFSRC, Data: own}))
	if err != nil {
		return fmt.Errorf("route to loopback: %w", err)
	}
	return nil
}

// rulesConn is never closed: closing it would wait some 10 ms for the kernel.
var rulesConn *nftables.Conn

// catchOutgoing sends TCP for any other host to the agent. Other protocols
// are dropped, which their sender hears of at once.
func catchOutgoing() (err error) {
	if rulesConn, err = nftables.New(nftables.AsLasting()); err != nil {
		return err
	}
	c := rulesConn
	table := c.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "sandbox"})
	chain := c.AddChain(&nftables.Chain{
		Name: "output", Table: table, Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	const destination = 16 // its offset in an IP header
	accept := func(prefix []byte) []expr.Any {
		return []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: destination, Len: uint32(len(prefix))},
			&expr.Cmp{Register: 1, Data: prefix},
			&expr.Verdict{Kind: expr.VerdictAccept},
		}
	}
	isTCP := []expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{unix.IPPROTO_TCP}}}
	toAgent := []expr.Any{
		&expr.Immediate{Register: 1, Data: agentAddr.Addr().AsSlice()},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, agentAddr.Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2},
	}
	for _, rule := range [][]expr.Any{
		accept([]byte{127}), accept(ownAddr.AsSlice()), slices.Concat(isTCP, toAgent), {&expr.Verdict{Kind: expr.VerdictDrop}},
	} {
		c.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
	}
	return c.Flush()
}
