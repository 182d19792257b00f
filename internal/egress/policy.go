package egress

import (
	"slices"

	"sandbox-mcp/internal/egress/rule"
)

// Policy is the network settings of one sandbox. Allow and Deny hold rules in
// the syntax of package rule.
type Policy struct {
	Allow, Deny []string
	HostPorts   []int
}

// grant is a rule that is no preset, and how far it lets a name lead.
type grant struct {
	rule.Rule
	limit reach
}

type grants []grant

// reach returns the furthest that any grant lets host lead on port.
func (gs grants) reach(host rule.Host, port int) reach {
	furthest := nowhere
	for _, g := range gs {
		if (g.Port == 0 || g.Port == port) && g.Covers(host) {
			furthest = max(furthest, g.limit)
		}
	}
	return furthest
}

// rules is a Policy, parsed. It does not change once made.
type rules struct {
	Policy
	allow, deny grants
}

func (r *rules) denies(host rule.Host, port int) bool {
	return r.deny.reach(host, port) != nowhere || r.deny.reach(rule.Host{Name: host.Name, Addr: carried(host.Addr)}, port) != nowhere
}

// rules returns the policy in force.
func (g *Gateway) rules() *rules {
	p := g.options.Policy()
	r := g.parsed.Load()
	if r != nil && slices.Equal(r.Allow, p.Allow) && slices.Equal(r.Deny, p.Deny) && slices.Equal(r.HostPorts, p.HostPorts) {
		return r
	}
	r = &rules{Policy: Policy{slices.Clone(p.Allow), slices.Clone(p.Deny), slices.Clone(p.HostPorts)}}
	for _, text := range p.Allow {
		if parsed, err := rule.Parse(text); err == nil {
			r.allow = append(r.allow, g.expand(parsed)...)
		}
	}
	for _, text := range p.Deny {
		parsed, err := rule.Parse(text)
		if err != nil {
			parsed = rule.Rule{Kind: rule.Any} // a denial that cannot be read must not open anything
		}
		for _, denial := range g.expand(parsed) {
			denial.Port = parsed.Port // a preset is denied on every port
			r.deny = append(r.deny, denial)
		}
	}
	g.parsed.Store(r)
	return r
}

// expand returns what a rule in the settings grants.
func (g *Gateway) expand(r rule.Rule) grants {
	switch {
	case r.Kind == rule.Packages:
		return g.packages()
	case r.Kind == rule.Code:
		return presetGrants(codeHosts)
	case r.Kind == rule.Name:
		return grants{{r, loopback}}
	case r.Exact():
		return grants{{r, linkLocal}}
	case r.Kind == rule.Addresses:
		return grants{{r, reachOfRange(r.Prefix)}}
	}
	return grants{{r, public}}
}

// approvals returns what a person has granted that may bear on host.
func (g *Gateway) approvals(host rule.Host) (approved grants) {
	for _, text := range g.options.Approved() {
		r, err := rule.Parse(text)
		switch {
		case err != nil, r.Kind == rule.Name && !r.Covers(host):
		case r.Kind == rule.Name && !g.approvalShowsLoopback(r):
			approved = append(approved, grant{r, private})
		default:
			approved = append(approved, g.expand(r)...)
		}
	}
	return approved
}

// approvalShowsLoopback reports whether a person who approved the name knew
// what it might open. The model chose the name, and may control its DNS.
func (g *Gateway) approvalShowsLoopback(r rule.Rule) bool {
	return r.Port != 0 || r.Host().Localhost() || inHostsFile(g.hostsFile, r.Name)
}
