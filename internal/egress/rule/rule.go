// Package rule is the syntax of network rules and of the hosts they name. Start
// from Parse. What a rule grants is left to package egress.
package rule

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// Kind is the form of a rule.
type Kind int

// The forms of a rule.
const (
	Name       Kind = iota + 1 // example.com
	Subdomains                 // *.example.com, without example.com itself
	Addresses                  // 192.0.2.1 or 192.0.2.0/24
	Any                        // *
	Packages                   // @packages
	Code                       // @code
)

// Rule is one entry of an allow or deny list.
type Rule struct {
	Kind   Kind
	Name   string       // of Name and Subdomains
	Prefix netip.Prefix // of Addresses
	Port   int          // 0 for every port
}

// Parse reads a rule in any letter case. Its error shows the forms to use.
func Parse(s string) (Rule, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	switch {
	case text == "@packages":
		return Rule{Kind: Packages}, nil
	case text == "@code":
		return Rule{Kind: Code}, nil
	case strings.HasPrefix(text, "@"):
		return Rule{}, fmt.Errorf("%.80q is not a preset; use @packages or @code", s)
	case strings.Contains(text, "://"):
		example := "example.com"
		if u, err := url.Parse(text); err == nil && u.Host != "" {
			example = u.Host
		}
		return Rule{}, fmt.Errorf("a URL is not a network rule; write only its host, such as %.80q", example)
	}
	var r Rule
	if host, port, err := net.SplitHostPort(text); err == nil {
		if r.Port, err = ParsePort(port); err != nil {
			return Rule{}, fmt.Errorf("%.80q: %w", s, err)
		}
		text = host
	}
	if !r.setHosts(text) {
		return Rule{}, fmt.Errorf("%.80q is not a network rule; write it like example.com, *.example.com, example.com:8080, 192.0.2.0/24, @packages, @code or *", s)
	}
	return r, nil
}

func (r *Rule) setHosts(text string) bool {
	if text == "*" {
		r.Kind = Any
		return true
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		r.Kind, r.Prefix = Addresses, prefix
		return true
	}
	text, wildcard := strings.CutPrefix(text, "*.")
	host, err := ParseHost(text)
	*r = For(host, r.Port)
	if wildcard {
		r.Kind = Subdomains
		return host.Name != ""
	}
	return err == nil
}

// ParsePort reads a TCP port.
func ParsePort(s string) (int, error) {
	port, err := strconv.ParseUint(s, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.80q is not a port; use 1 to 65535", s)
	}
	return int(port), nil
}

// PortOf returns the port of an http or https URL, which is the scheme's if it names none.
func PortOf(u *url.URL) (int, error) {
	switch u.Scheme {
	case "http":
		return ParsePort(cmp.Or(u.Port(), "80"))
	case "https":
		return ParsePort(cmp.Or(u.Port(), "443"))
	}
	return 0, fmt.Errorf("%.200q is not an http or https URL", u.Redacted())
}

// For returns the rule for exactly host, on port or, if that is 0, on all.
func For(host Host, port int) Rule {
	if host.Addr.IsValid() {
		return Rule{Kind: Addresses, Prefix: netip.PrefixFrom(host.Addr, host.Addr.BitLen()), Port: port}
	}
	return Rule{Kind: Name, Name: host.Name, Port: port}
}

// String is the one spelling of r, which Parse reads back.
func (r Rule) String() string {
	hosts := r.Name
	switch r.Kind {
	case Packages:
		return "@packages"
	case Code:
		return "@code"
	case Any:
		hosts = "*"
	case Subdomains:
		hosts = "*." + r.Name
	case Addresses:
		hosts = r.Prefix.String()
		if r.Exact() {
			hosts = r.Prefix.Addr().String()
		}
	}
	if r.Port == 0 {
		return hosts
	}
	return net.JoinHostPort(hosts, strconv.Itoa(r.Port))
}

// Exact reports whether r is one name or one address.
func (r Rule) Exact() bool { return r.Kind == Name || r.Prefix.IsSingleIP() }

// Host returns the name or address of an exact rule.
func (r Rule) Host() Host { return Host{Name: r.Name, Addr: r.Prefix.Addr()} }

// Covers reports whether r names host, whatever the port. A preset covers
// nothing until it is expanded.
func (r Rule) Covers(host Host) bool {
	switch r.Kind {
	case Name:
		return host.Name == r.Name
	case Subdomains:
		return host.Under(r.Name)
	case Addresses:
		return r.Prefix.Contains(host.Addr)
	}
	return r.Kind == Any
}
