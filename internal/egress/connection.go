package egress

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"sandbox-mcp/internal/egress/rule"
	"sandbox-mcp/internal/wire"
)

// openingTimeout is how long a guest has to start TLS or HTTP on a web port.
const openingTimeout = time.Minute

// connection is one of the guest's connections. The server is dialled before
// the guest has spoken, so that a closed port fails as it would without a gateway.
type connection struct {
	*route
	dialledForHTTP bool

	mu     sync.Mutex
	server net.Conn // nil once taken or closed
}

// webPort reports whether only TLS and HTTP may pass.
func (t target) webPort() bool { return t.port == httpPort || t.port == httpsPort }

func (r *route) open(ctx context.Context) (*connection, error) {
	c := &connection{route: r, dialledForHTTP: r.port == httpPort}
	var err error
	c.server, err = r.dial(ctx, c.dialledForHTTP)
	if err != nil && !r.webPort() && r.httpProxy != nil {
		// Many proxies tunnel only to port 443, yet pass plain HTTP to any.
		c.dialledForHTTP = true
		c.server, err = r.dial(ctx, true)
	}
	return c, err
}

// take is dial, except that it first hands over the connection dialled in
// advance, if that leads the right way.
func (c *connection) take(ctx context.Context, plainHTTP bool) (net.Conn, error) {
	c.mu.Lock()
	server := c.server
	c.server = nil
	c.mu.Unlock()
	if server != nil {
		if plainHTTP == c.dialledForHTTP || !c.proxied() {
			return server, nil
		}
		server.Close()
	}
	return c.dial(ctx, plainHTTP)
}

func (c *connection) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.server != nil {
		c.server.Close()
		c.server = nil
	}
}

// carry finds out what the guest speaks and passes it on accordingly.
func (c *connection) carry(ctx context.Context, guest wire.HalfCloser) {
	// Off the web ports either side may speak first, and may wait for an answer
	// to very little. So bytes flow at once, all but those that complete a hello
	// or a request line.
	var early *splice
	if !c.webPort() && !c.dialledForHTTP {
		early = startSplice(ctx, guest, c.server)
	}
	o := readOpening(guest, early)
	if refused := c.checkOpening(o); refused != nil {
		_ = c.gateway.record(refused)
		if o.protocol == tlsHello {
			_, _ = io.WriteString(guest, "\x15\x03\x03\x00\x02\x02\x70") // the fatal alert unrecognized_name
			_ = guest.CloseWrite()
		}
		return
	}
	withSecrets := o.protocol == tlsHello && c.gateway.options.Authority != nil && len(c.bound()) > 0
	switch {
	case o.protocol == plainHTTP || withSecrets:
		if early != nil && (!early.interrupt() || o.sent > 0) {
			c.close() // it is no longer fresh
		}
		c.serveRequests(ctx, guest, o.bytes, withSecrets)
	case o.err != nil && o.err != io.EOF: //nolint:errorlint // only a bare EOF is a clean end
	case early != nil:
		early.finish(o.bytes[o.sent:])
	case len(o.bytes) > 0:
		server, err := c.take(ctx, false)
		if err != nil {
			return
		}
		defer server.Close()
		startSplice(ctx, guest, server).finish(o.bytes)
	}
}

// opening is the first bytes from a guest.
type opening struct {
	bytes      []byte
	sent       int // how many the server already has
	protocol   protocol
	serverName string
	err        error // what ended the reading before the protocol was known
}

func readOpening(guest wire.HalfCloser, early *splice) (o opening) {
	if early == nil {
		defer time.AfterFunc(openingTimeout, func() { guest.Close() }).Stop()
	}
	for o.protocol == undecided && o.err == nil {
		if early != nil && o.sent < len(o.bytes) {
			if _, o.err = early.server.Write(o.bytes[o.sent:]); o.err != nil {
				break
			}
			o.sent = len(o.bytes)
		}
		var n int
		o.bytes = slices.Grow(o.bytes, 2048)
		if n, o.err = guest.Read(o.bytes[len(o.bytes):cap(o.bytes)]); n > 0 {
			o.bytes = o.bytes[:len(o.bytes)+n]
			o.protocol, o.serverName = sniff(o.bytes)
		}
	}
	return o
}

func (c *connection) checkOpening(o opening) *refusal {
	switch o.protocol {
	case plainHTTP:
		return nil
	case brokenTLS:
		return c.refuse("its TLS hello cannot be read")
	case tlsHello:
		if host, _ := rule.ParseHost(o.serverName); host != c.host && (o.serverName != "" || c.host.Name != "") {
			return c.refuse("the TLS server name %+.80q is not the host that was dialled", o.serverName)
		}
		return nil
	}
	if c.webPort() && len(o.bytes) > 0 {
		return c.refuse("only TLS and HTTP/1 may use this port")
	}
	return nil
}
