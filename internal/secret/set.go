package secret

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"sync"
)

// Set is a project's secrets at one moment. It never changes, and is safe for concurrent use.
type Set struct {
	salt    string
	secrets []Secret // by name
	passing []Secret // masked, and nothing else

	// backward finds the same in reversed text. Each is built when first needed.
	forward, backward func() *Replacer
}

func newSet(salt string, secrets, passing []Secret) *Set {
	s := &Set{salt: salt, passing: passing}
	s.secrets = slices.SortedFunc(slices.Values(secrets), func(a, b Secret) int { return strings.Compare(a.Name, b.Name) })
	s.forward = sync.OnceValue(func() *Replacer { return newReplacer(s.patterns()) })
	s.backward = sync.OnceValue(func() *Replacer {
		patterns := s.patterns()
		for i, p := range patterns {
			patterns[i].text, patterns[i].with = string(reversed(p.text)), string(reversed(p.with))
		}
		return newReplacer(patterns)
	})
	return s
}

// With returns a copy that also masks a value that is not stored.
func (s *Set) With(name, value string) *Set {
	if value == "" {
		return s
	}
	return newSet(cmp.Or(s.salt, newSalt()), s.secrets, append(slices.Clip(s.passing), Secret{Name: name, Value: value}))
}

// Empty reports whether there is nothing to mask. CheckWrite applies even then.
func (s *Set) Empty() bool { return len(s.secrets)+len(s.passing) == 0 }

// List returns the stored secrets by name.
func (s *Set) List() []Secret { return slices.Clone(s.secrets) }

// Variables returns what a sandbox gets: each value, or its placeholder if it is bound to hosts.
func (s *Set) Variables() map[string]string {
	variables := make(map[string]string, len(s.secrets))
	for _, secret := range s.secrets {
		variables[secret.Name] = cmp.Or(secret.Placeholder, secret.Value)
	}
	return variables
}

// Bound returns the secrets that are bound to host, whatever its port.
func (s *Set) Bound(host string) (bound []Secret) {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = canonicalHost(host)
	for _, secret := range s.secrets {
		if secret.boundTo(host) {
			bound = append(bound, secret)
		}
	}
	return bound
}
