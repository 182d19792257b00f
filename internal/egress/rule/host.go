package rule

import (
	"fmt"
	"net/netip"
	"strings"
)

// Host is a name or an address, in a form that compares with ==.
type Host struct {
	Name string     // in lower case, without a final dot
	Addr netip.Addr // never IPv4-mapped, and without a zone
}

// ParseHost reads a host name or an address. It is safe on hostile input.
func ParseHost(s string) (Host, error) {
	literal := s
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		literal = s[1 : len(s)-1]
	}
	if addr, err := netip.ParseAddr(literal); err == nil && addr.Zone() == "" {
		return Host{Addr: addr.Unmap()}, nil
	}
	name := strings.TrimSuffix(s, ".")
	if !isName(name) {
		return Host{}, fmt.Errorf("%+.80q is not a host name or an address", s)
	}
	return Host{Name: strings.ToLower(name)}, nil
}

func isName(name string) bool {
	if len(name) > 253 {
		return false
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > 63 || last[0] == '-' || strings.ContainsFunc(last, notInLabel) {
			return false
		}
	}
	// Resolvers and proxies read 127.1, 2130706433 and 0x7f000001 as addresses.
	if hex, ok := strings.CutPrefix(strings.ToLower(last), "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") != ""
	}
	return strings.Trim(last, "0123456789") != ""
}

func notInLabel(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

func (h Host) String() string {
	if h.Addr.IsValid() {
		return h.Addr.String()
	}
	return h.Name
}

// Under reports whether h is a subdomain of domain.
func (h Host) Under(domain string) bool {
	rest, ok := strings.CutSuffix(h.Name, domain)
	return ok && strings.HasSuffix(rest, ".")
}

// Localhost reports whether h is a name that always means loopback.
func (h Host) Localhost() bool { return h.Name == "localhost" || h.Under("localhost") }
