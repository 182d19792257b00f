package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

// behindProxy gives the host a proxy that answers plain HTTP itself, and
// tunnels to site's port 443 and to a greeter on port 25.
func behindProxy(w *world) {
	const proxy = "http://me:p%40ss@proxy.test:3128"
	w.options.Proxy = (&httpproxy.Config{HTTPProxy: proxy, HTTPSProxy: proxy, NoProxy: "direct.test"}).ProxyFunc()
	w.place("proxy.test:3128", w.listen(func(conn *net.TCPConn) {
		req, err := http.ReadRequest(bufio.NewReader(conn))
		switch {
		case err != nil:
		case req.Header.Get("Proxy-Authorization") != "Basic bWU6cEBzcw==":
			fmt.Fprint(conn, "HTTP/1.1 407 Who\r\n\r\n")
		case req.Method != http.MethodConnect:
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nproxied ", req.RequestURI)
		case req.RequestURI == site+":25":
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nready")
		case req.RequestURI == site+":443":
			server := must(w.dialServer(req.Context(), siteAddress+":443"))
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(conn, server) }()
			_, _ = io.Copy(server, conn)
			server.Close()
		default:
			fmt.Fprint(conn, "HTTP/1.1 403 No\r\n\r\n")
		}
	}))
}

func TestThroughTheHostsProxy(t *testing.T) {
	w := newWorld(t, "*", "local.test")
	w.dns = map[string]string{site: "", "mixed.test": siteAddress + " 10.0.0.1", "local.test": "127.0.0.1"}
	behindProxy(w)
	w.serve("443", describe)
	w.serve("80", describe)

	contains(t, w.get("https://example.com/a", w.issuer, ""), "served example.com/a")
	contains(t, w.get("http://example.com/a", w.issuer, ""), "proxied http://example.com/a")
	contains(t, w.exchange(site+":8080", "GET /a HTTP/1.1\r\nHost: example.com\r\n\r\n"), "proxied http://example.com:8080/a")
	contains(t, w.exchange(site+":25", ""), "ready")
	contains(t, w.get("http://direct.test/a", w.issuer, ""), "served direct.test/a")

	err := w.Connect(t.Context(), "other.test", 443, nil)
	contains(t, err.Error(), "proxy.test:3128: it answered 403")
	lacks(t, err.Error(), "me:")
	if err := w.Connect(t.Context(), "mixed.test", 80, nil); !errors.Is(err, ErrRefused) {
		t.Errorf("a name with a private address: %v", err)
	}
	if err := w.Connect(t.Context(), "local.test", 80, nil); !errors.Is(err, errNoServer) {
		t.Errorf("loopback was not dialled directly: %v", err)
	}
}
