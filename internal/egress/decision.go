package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"sandbox-mcp/internal/egress/rule"
)

// refusal is why something may not be reached. It wraps ErrRefused.
type refusal struct {
	target
	reason  string
	askable bool
	need    reach // if it was refused for leading this far
}

func (r *refusal) Error() string { return fmt.Sprintf("%s: %s: %s", r.target, ErrRefused, r.reason) }
func (r *refusal) Unwrap() error { return ErrRefused }

// target is a host and a port, or 0 for any port.
type target struct {
	host rule.Host
	port int
}

func (t target) String() string { return rule.For(t.host, t.port).String() }

func (t target) refuse(format string, args ...any) *refusal {
	return &refusal{target: t, reason: fmt.Sprintf(format, args...)}
}

// decision judges one host under the policy of one moment.
type decision struct {
	target
	rules    *rules
	implied  grants // by the operation, beside the policy
	approved func() grants
}

func (g *Gateway) decide(t target) decision {
	return decision{target: t, rules: g.rules(), approved: sync.OnceValue(func() grants { return g.approvals(t.host) })}
}

// permits reports whether something lets host lead as far as need.
func (d decision) permits(host rule.Host, need reach) bool {
	return d.rules.allow.reach(host, d.port) >= need || d.implied.reach(host, d.port) >= need ||
		d.approved().reach(host, d.port) >= need
}

// checkHost judges the host before any lookup, given that it leads as far as need.
func (d decision) checkHost(need reach) *refusal {
	switch {
	case d.rules.denies(d.host, d.port):
		return d.refuse("it is in network.deny")
	case d.host.Name == HostName:
		if slices.Contains(d.rules.HostPorts, d.port) || d.port == 0 && len(d.rules.HostPorts) > 0 {
			return nil
		}
		return d.refuse("the port is not in network.host_ports")
	case d.host.Under(ownDomain):
		return d.refuse("there is no such host")
	case d.permits(d.host, need), d.port == 0 && d.permitsSomePort(need):
		return nil
	case need == linkLocal, d.permits(d.host, public):
		return d.tooFar("it is", need)
	}
	return &refusal{target: d.target, reason: "it is not in network.allow", askable: true}
}

func (d decision) permitsSomePort(need reach) bool {
	open := func(g grant) bool { return g.limit >= need && g.Covers(d.host) && !d.rules.denies(d.host, g.Port) }
	return slices.ContainsFunc(d.rules.allow, open) || slices.ContainsFunc(d.approved(), open)
}

// checkAddress judges an address that an allowed host leads to.
func (d decision) checkAddress(addr netip.Addr, isOwn func(netip.Addr) bool) *refusal {
	asHost := rule.Host{Addr: addr}
	if d.rules.denies(asHost, d.port) {
		return d.refuse("its address %s is in network.deny", addr)
	}
	need := reachOf(addr)
	// Listing the interfaces is slow, and matters only to a wildcard.
	if need == public && d.rules.allow.reach(d.host, d.port) < private && isOwn(carried(addr)) {
		need = private
	}
	if d.host.Name == HostName || d.permits(d.host, need) || d.permits(asHost, need) {
		return nil
	}
	return d.tooFar("it leads to "+addr.String()+",", need)
}

func (d decision) tooFar(subject string, need reach) *refusal {
	how := "allow it by its exact name"
	switch {
	case need == linkLocal || d.host.Addr.IsValid():
		how = "only a rule for the address itself opens that"
	case need == loopback:
		how += " and port"
	}
	r := d.refuse("%s a %s address; %s", subject, need, how)
	r.need, r.askable = need, need != linkLocal
	return r
}
