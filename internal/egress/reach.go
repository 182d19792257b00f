package egress

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"sandbox-mcp/internal/egress/rule"
)

// reach orders addresses by how much trust it takes to dial them. A rule that
// reaches one kind reaches those before it.
type reach int

const (
	nowhere reach = iota
	public
	private
	loopback
	linkLocal
)

func (r reach) String() string {
	return [...]string{"", "public", "private", "loopback", "link-local"}[r]
}

type addressRange struct {
	prefix netip.Prefix
	reach  reach
}

// specialRanges has the most guarded first, since some lie inside others.
var specialRanges = sync.OnceValue(func() (ranges []addressRange) {
	add := func(r reach, prefixes string) {
		for prefix := range strings.FieldsSeq(prefixes) {
			ranges = append(ranges, addressRange{netip.MustParsePrefix(prefix), r})
		}
	}
	add(linkLocal, "169.254.0.0/16 fe80::/10 224.0.0.0/4 ff00::/8")
	add(linkLocal, "100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 fd00:ec2::/32 fd20:ce::254/128") // cloud metadata
	add(loopback, "127.0.0.0/8 ::1/128 0.0.0.0/8 ::/128")                                               // dialling the unspecified address is dialling loopback
	add(private, "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 192.0.0.0/24 240.0.0.0/4")
	add(private, "fc00::/7 fec0::/10 64:ff9b:1::/48 ::/96")
	return ranges
})

// reachOfRange is public unless all of prefix lies in one special range, so
// 0.0.0.0/0 grants no more than * does.
func reachOfRange(prefix netip.Prefix) reach {
	for _, special := range specialRanges() {
		if special.prefix.Bits() <= prefix.Bits() && special.prefix.Contains(prefix.Addr()) {
			return special.reach
		}
	}
	return public
}

func reachOf(addr netip.Addr) reach {
	addr = carried(addr)
	return reachOfRange(netip.PrefixFrom(addr, addr.BitLen()))
}

// carried returns the IPv4 address inside a NAT64 or 6to4 one, or else addr.
func carried(addr netip.Addr) netip.Addr {
	b := addr.As16()
	switch {
	case [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[0] == 0x20 && b[1] == 0x02:
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

// leastReach is what it takes to dial host, as far as is known without DNS.
func leastReach(host rule.Host) reach {
	switch {
	case host.Addr.IsValid():
		return reachOf(host.Addr)
	case host.Localhost():
		return loopback
	}
	return public
}

// isOwnAddress reports whether addr is on one of the host's interfaces.
func isOwnAddress(addr netip.Addr) bool {
	own, _ := net.InterfaceAddrs() // without the list, the ranges still apply
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}

func inHostsFile(file, name string) bool {
	data, _ := os.ReadFile(file) // an unreadable file names nothing
	for line := range strings.Lines(strings.ToLower(string(data))) {
		line, _, _ = strings.Cut(line, "#")
		if slices.Contains(strings.Fields(line), name) {
			return true
		}
	}
	return false
}
