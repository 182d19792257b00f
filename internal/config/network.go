package config

import (
	"errors"

	"github.com/pelletier/go-toml/v2/unstable"

	"sandbox-mcp/internal/egress/rule"
)

// Network is what a sandbox may reach. Rules are in their canonical spelling,
// and the default is filled in, so an empty Allow means no network.
type Network struct {
	Allow, Deny []string
	HostPorts   []int
}

// NetworkFor returns the network of the named sandbox: each key of its profile
// in place of the top-level one.
func (c *Config) NetworkFor(name string) Network {
	if network, ok := c.Networks[name]; ok {
		return network
	}
	return c.Network
}

// networkKeys are the keys of [network], which only the file sets.
func networkKeys(n *Network) []key {
	return []key{
		{name: "allow", field: list(&n.Allow, parseRule)},
		{name: "deny", field: list(&n.Deny, parseRule)},
		{name: "host_ports", field: ports(&n.HostPorts)},
	}
}

func parseRule(s string) (string, error) {
	r, err := rule.Parse(s)
	return r.String(), err
}

func ports(p *[]int) field {
	return field{"list", showList(p), func(v value) error {
		if v.kind != unstable.Array {
			return errors.New("takes a list; write it like [5432, 8080]")
		}
		v.numbers = false // here they are welcome
		return list(p, rule.ParsePort).set(v)
	}}
}
