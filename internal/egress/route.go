package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"time"

	"sandbox-mcp/internal/sched"
)

const (
	dialTimeout = 30 * time.Second
	// nextAddressAfter is the head start of each address over the next.
	nextAddressAfter = 250 * time.Millisecond
	// proxiedLookupTimeout is short because a network with a proxy may have no DNS.
	proxiedLookupTimeout = 2 * time.Second
)

// route is the checked way to a target. Its name is never resolved again.
type route struct {
	target
	gateway                *Gateway
	addrs                  []netip.Addr
	lookupErr              error    // why addrs is empty
	httpProxy, tunnelProxy *url.URL // for plain HTTP and for all else; nil to dial addrs
}

// route judges the target and all that it resolves to, and records the verdict.
func (g *Gateway) route(ctx context.Context, d decision) (*route, error) {
	if err := g.record(d.checkHost(leastReach(d.host))); err != nil {
		return nil, err
	}
	r := &route{target: d.target, gateway: g}
	found, err := r.lookUp(ctx)
	if err != nil {
		return nil, err
	}
	var refused *refusal
	for _, addr := range found {
		addr = addr.Unmap().WithZone("")
		if why := d.checkAddress(addr, g.isOwn); why != nil {
			refused = cmp.Or(refused, why)
			continue
		}
		r.addrs = append(r.addrs, addr)
		if addr.IsLoopback() { // a proxy's loopback is not the host's
			r.httpProxy, r.tunnelProxy = nil, nil
		}
	}
	// A proxy picks the address itself, so with one they must all be good.
	if refused != nil && (len(r.addrs) == 0 || r.proxied()) {
		g.noteReach(d.host, refused.need)
		return nil, g.record(refused)
	}
	g.noteReach(d.host, nowhere)
	g.options.Record(Event{Host: d.host.String(), Port: d.port, Allowed: true})
	return r, nil
}

func (r *route) proxied() bool { return r.httpProxy != nil || r.tunnelProxy != nil }

// lookUp finds the proxies and the addresses. A name that does not resolve is
// no error yet, since a proxy may know it.
func (r *route) lookUp(ctx context.Context) (found []netip.Addr, err error) {
	if r.host.Name == HostName || r.host.Localhost() {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	options := &r.gateway.options
	if r.httpProxy, err = options.Proxy(&url.URL{Scheme: "http", Host: r.String()}); err == nil {
		r.tunnelProxy, err = options.Proxy(&url.URL{Scheme: "https", Host: r.String()})
	}
	if err != nil {
		return nil, fmt.Errorf("find the host's proxy: %w", err)
	}
	if r.host.Addr.IsValid() {
		return []netip.Addr{r.host.Addr}, nil
	}
	timeout := dialTimeout
	if r.httpProxy != nil && r.tunnelProxy != nil {
		timeout = proxiedLookupTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found, r.lookupErr = options.Resolve(ctx, r.host.Name)
	return found, nil
}

// dial returns a connection to the target or, for plain HTTP, to the proxy that
// will take its requests.
func (r *route) dial(ctx context.Context, plainHTTP bool) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	switch {
	case plainHTTP && r.httpProxy != nil:
		conn, err = r.gateway.dialProxy(ctx, r.httpProxy)
	case !plainHTTP && r.tunnelProxy != nil:
		conn, err = r.gateway.tunnel(ctx, r.tunnelProxy, r.String())
	case len(r.addrs) == 0:
		err = cmp.Or(r.lookupErr, errors.New("the name has no address"))
	default:
		conn, err = r.dialFirst(ctx, r.addrs)
	}
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", r.target, err)
	}
	return conn, nil
}

// dialFirst returns a connection to whichever address answers first, so that a
// host with broken IPv6 does not wait for it.
func (r *route) dialFirst(ctx context.Context, addrs []netip.Addr) (net.Conn, error) {
	if len(addrs) == 1 {
		return r.gateway.options.Dial(ctx, netip.AddrPortFrom(addrs[0], uint16(r.port)).String())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		conn net.Conn
		err  error
	}
	outcomes, returned := make(chan outcome), make(chan struct{})
	defer close(returned)
	var firstErr error
	for started, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go func(one []netip.Addr) {
				sched.Deepen()
				conn, err := r.dialFirst(ctx, one)
				select {
				case outcomes <- outcome{conn, err}:
				case <-returned:
					if err == nil {
						conn.Close()
					}
				}
			}(addrs[started : started+1])
			started++
			next = time.After(nextAddressAfter)
		}
		select {
		case <-next:
		case o := <-outcomes:
			if o.err == nil {
				return o.conn, nil
			}
			firstErr = cmp.Or(firstErr, o.err)
			failed++
		}
	}
	return nil, firstErr
}
