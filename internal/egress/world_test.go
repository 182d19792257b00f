package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"sandbox-mcp/internal/egress/rule"
	"sandbox-mcp/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	site        = "example.com"
	siteAddress = "192.0.2.1"

	connect wire.StreamOp[string, wire.None] = "connect"
)

var errNoServer = errors.New("no server in this test")

// world is a gateway between a guest's link and a made-up network, where
// nothing is ever dialled but the test's own servers.
type world struct {
	*Gateway
	t       testing.TB
	link    *wire.Link
	dns     map[string]string // addresses by name; others are siteAddress
	servers map[string]string // a loopback listener by made-up address
	issuer  *Authority        // of the servers' certificates

	mu     sync.Mutex
	events []Event
	dialed []string
}

func newWorld(t testing.TB, allow ...string) *world {
	w := &world{t: t, dns: map[string]string{}, servers: map[string]string{}, issuer: must(NewAuthority())}
	w.Gateway = NewGateway(Options{
		Policy:    func() Policy { return Policy{Allow: allow} },
		Authority: must(NewAuthority()),
		Record: func(e Event) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.events = append(w.events, e)
		},
		Resolve: w.resolve,
		Dial:    w.dialServer,
		Proxy:   func(*url.URL) (*url.URL, error) { return nil, nil },
	})
	w.roots = func() *x509.CertPool { return trusting(w.issuer) }

	m := wire.NewMux()
	connect.Handle(m, func(ctx context.Context, address string, s *wire.Stream) (wire.None, error) {
		host, port, _ := net.SplitHostPort(address)
		return wire.None{}, w.Connect(ctx, host, must(strconv.Atoi(port)), func() (wire.HalfCloser, error) { return s, s.Accept() })
	})
	near, far := socketPair()
	go func() { must(wire.GuestLink(far)).Serve(context.Background(), m, 0) }()
	w.link = must(wire.HostLink(t.Context(), near))
	t.Cleanup(func() { near.Close() })
	return w
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func socketPair() (near, far *net.TCPConn) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return must(net.Dial("tcp", l.Addr().String())).(*net.TCPConn), must(l.Accept()).(*net.TCPConn)
}

func trusting(a *Authority) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(a.PEM())
	return pool
}

func (w *world) resolve(_ context.Context, name string) (addrs []netip.Addr, err error) {
	text, ok := w.dns[name]
	if !ok {
		text = siteAddress
	}
	for addr := range strings.FieldsSeq(text) {
		addrs = append(addrs, netip.MustParseAddr(addr))
	}
	if addrs == nil {
		err = errors.New("no such host")
	}
	return addrs, err
}

func (w *world) dialServer(ctx context.Context, address string) (net.Conn, error) {
	w.mu.Lock()
	w.dialed = append(w.dialed, address)
	listener, ok := w.servers[address]
	w.mu.Unlock()
	if !ok {
		return nil, errNoServer
	}
	return new(net.Dialer).DialContext(ctx, "tcp", listener)
}

func (w *world) place(address string, l net.Listener) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.servers[address] = l.Addr().String()
}

// serve runs handler on a port of site, with TLS on those that end in 443.
func (w *world) serve(port string, handler http.HandlerFunc) {
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = discardLog()
	if strings.HasSuffix(port, "443") {
		s.Listener = tls.NewListener(s.Listener, w.issuer.serverConfig(rule.Host{Name: site}))
	}
	s.Start()
	w.t.Cleanup(s.Close)
	w.place(siteAddress+":"+port, s.Listener)
}

// listen runs handle on each connection to the port it returns.
func (w *world) listen(handle func(*net.TCPConn)) net.Listener {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	w.t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
	return l
}

// join carries conn to address as the agent does.
func (w *world) join(conn *net.TCPConn, address string) {
	if s, err := connect.Open(context.Background(), w.link, address); err == nil {
		s.Join(conn)
	}
	conn.Close()
}

// dial connects as a program in the guest does.
func (w *world) dial(address string) *net.TCPConn {
	near, far := socketPair()
	w.t.Cleanup(func() { near.Close() })
	go w.join(far, address)
	return near
}

// exchange sends text, half-closes, and returns all that comes back.
func (w *world) exchange(address, text string) string {
	conn := w.dial(address)
	must(io.WriteString(conn, text))
	_ = conn.CloseWrite()        // a refusal may have closed it
	reply, _ := io.ReadAll(conn) // or reset it
	return string(reply)
}

// get fetches url as a guest that trusts only issuer, and returns the whole reply as text.
func (w *world) get(url string, issuer *Authority, authorization string) string {
	w.t.Helper()
	req := must(http.NewRequest(http.MethodGet, url, nil))
	req.Header.Set("Authorization", authorization)
	reply, err := w.client(issuer).RoundTrip(req)
	if err != nil {
		w.t.Fatal(err)
	}
	defer reply.Body.Close()
	text := reply.Status + "\n" + string(must(io.ReadAll(reply.Body))) + "\n"
	for _, header := range []http.Header{reply.Header, reply.Trailer} {
		for name, values := range header {
			text += name + ": " + strings.Join(values, ",") + "\n"
		}
	}
	return text
}

func (w *world) client(issuer *Authority) *http.Transport {
	return &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: trusting(issuer)},
		DialContext:     func(_ context.Context, _, address string) (net.Conn, error) { return w.dial(address), nil },
	}
}

func (w *world) lastEvent() Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.events[len(w.events)-1]
}

func contains(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in %q", want, got)
		}
	}
}

func lacks(t testing.TB, got, unwanted string) {
	t.Helper()
	if strings.Contains(got, unwanted) {
		t.Errorf("%q is in %q", unwanted, got)
	}
}
