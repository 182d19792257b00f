// Package egress is the host's side of a sandbox's network: it decides what a
// guest may reach, dials it, and checks that what is sent agrees with the name
// dialled. Start from Gateway. Every host, port and byte it is given may be
// hostile. How connections leave the guest is left to the agent and the keeper.
package egress

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"

	"golang.org/x/net/http/httpproxy"

	"sandbox-mcp/internal/egress/rule"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
)

const (
	// HostName reaches the host's loopback, on Policy.HostPorts only.
	HostName = "host." + ownDomain
	// GitHost serves the repositories that are open, over plain HTTP.
	GitHost = "git." + ownDomain

	ownDomain = "sandbox.internal"
	httpPort  = 80
	httpsPort = 443
)

// ErrRefused is wrapped by every error that comes from the policy rather than
// from the network.
var ErrRefused = errors.New("refused by the network policy")

// Event is a connection that was allowed, or a connection, request or lookup
// that was refused. Its text is bounded and printable.
type Event struct {
	Host    string
	Port    int // 0 for a lookup
	Allowed bool
	Reason  string // of a refusal
	Askable bool   // an approval would lift the refusal
}

// Options connects a Gateway to its sandbox. Only Policy is required. The
// functions are called from many goroutines.
type Options struct {
	// Policy is asked for each decision.
	Policy func() Policy
	// Approved returns a person's approvals, as rules. It is asked only about
	// what Policy does not allow.
	Approved func() []string
	// Bound returns the secrets bound to a host. TLS to a host that has any is
	// opened with a certificate from Authority.
	Bound     func(host string) []secret.Secret
	Authority *Authority
	Record    func(Event)

	// Resolve, Dial and Proxy stand in for the host's resolver, TCP and proxy variables.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, address string) (net.Conn, error)
	Proxy   func(*url.URL) (*url.URL, error)
}

func (o *Options) fillIn() {
	if o.Approved == nil {
		o.Approved = func() []string { return nil }
	}
	if o.Bound == nil {
		o.Bound = func(string) []secret.Secret { return nil }
	}
	if o.Record == nil {
		o.Record = func(Event) {}
	}
	if o.Resolve == nil {
		o.Resolve = func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		}
	}
	if o.Dial == nil {
		o.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	if o.Proxy == nil {
		o.Proxy = httpproxy.FromEnvironment().ProxyFunc()
	}
}

// Gateway enforces one sandbox's policy. It is safe for concurrent use, and
// holds no goroutine or connection while idle.
type Gateway struct {
	options   Options
	hostsFile string
	isOwn     func(netip.Addr) bool
	packages  func() grants
	roots     func() *x509.CertPool

	parsed       atomic.Pointer[rules]
	repositories sync.Map // *remote by the random part of its guest URL

	mu sync.Mutex
	// tooFar has the hosts last refused for where they led, so that Check does
	// not call them allowed and they can be approved.
	tooFar map[rule.Host]reach
}

// NewGateway reads no file and dials nothing.
func NewGateway(options Options) *Gateway {
	options.fillIn()
	return &Gateway{
		options: options, hostsFile: "/etc/hosts", isOwn: isOwnAddress,
		packages: sync.OnceValue(packageGrants), roots: sync.OnceValue(hostRoots),
		tooFar: map[rule.Host]reach{},
	}
}

// MayResolve reports whether name is allowed on some port, and records it if
// not. It makes no DNS query.
func (g *Gateway) MayResolve(name string) bool {
	t, err := g.parseTarget(name, 0)
	if err != nil {
		return false
	}
	if g.servesGit(t) {
		return true
	}
	return g.record(g.decide(t).checkHost(leastReach(t.host))) == nil
}

// Check reports whether host is allowed on port, or on some port if that is 0.
// Denied means that a person is not to be asked: the host is in Deny, invalid,
// link-local, or HostName off its ports. It makes no DNS query and
// records nothing.
func (g *Gateway) Check(host string, port int) (allowed, denied bool) {
	h, err := rule.ParseHost(host)
	if err != nil {
		return false, true
	}
	g.mu.Lock()
	need := max(leastReach(h), g.tooFar[h])
	g.mu.Unlock()
	refused := g.decide(target{h, port}).checkHost(need)
	return refused == nil, refused != nil && !refused.askable
}

// Connect checks the policy, dials host, calls accept for the guest's end, and
// carries the connection until it or ctx ends. It closes what accept returned.
// An error comes only from before that: a refusal, a failed dial, or accept's own.
func (g *Gateway) Connect(ctx context.Context, host string, port int, accept func() (wire.HalfCloser, error)) error {
	if port < 1 || port > 65535 {
		return fmt.Errorf("%w: %d is not a port", ErrRefused, port)
	}
	t, err := g.parseTarget(host, port)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	carry := g.serveGit
	if !g.servesGit(t) {
		r, err := g.route(ctx, g.decide(t))
		if err != nil {
			return err
		}
		c, err := r.open(ctx)
		if err != nil {
			return err
		}
		defer c.close()
		carry = c.carry
	}
	guest, err := accept()
	if err != nil {
		return err
	}
	defer guest.Close()
	defer context.AfterFunc(ctx, func() { guest.Close() })()
	carry(ctx, guest)
	return nil
}

func (g *Gateway) parseTarget(host string, port int) (target, error) {
	h, err := rule.ParseHost(host)
	if err != nil {
		g.options.Record(Event{Host: fmt.Sprintf("%+.80q", host), Port: port, Reason: "it is not a host name or an address"})
		return target{}, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return target{h, port}, nil
}

// record reports r, if there is one, and returns it as an error.
func (g *Gateway) record(r *refusal) error {
	if r == nil {
		return nil
	}
	g.options.Record(Event{Host: r.host.String(), Port: r.port, Reason: r.reason, Askable: r.askable})
	return r
}

// noteReach remembers how far a refused host led, or forgets it given nowhere.
func (g *Gateway) noteReach(host rule.Host, need reach) {
	const most = 256
	g.mu.Lock()
	defer g.mu.Unlock()
	if need == nowhere {
		delete(g.tooFar, host)
		return
	}
	if len(g.tooFar) >= most {
		clear(g.tooFar)
	}
	g.tooFar[host] = need
}
