package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/egress/rule"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/wire"
)

func (r *route) bound() []secret.Secret { return r.gateway.options.Bound(r.host.String()) }

// serveRequests checks and forwards each of the guest's requests: plain ones,
// or those inside TLS to a host with secrets.
func (c *connection) serveRequests(ctx context.Context, guest wire.HalfCloser, opening []byte, withSecrets bool) {
	transport := c.transport(c.take)
	defer transport.CloseIdleConnections()
	scheme := "http"
	var next http.RoundTripper = transport
	var tlsConfig *tls.Config
	if withSecrets {
		scheme, next = "https", &secretTransport{next: transport, secrets: c.bound}
		tlsConfig = c.gateway.options.Authority.serverConfig(c.host)
	}
	serveHTTP(ctx, guest, opening, tlsConfig, func(w http.ResponseWriter, req *http.Request) {
		if err := c.gateway.record(c.checkRequest(req)); err != nil {
			fail(w, req, err)
			return
		}
		forward(w, req, next, func(out *http.Request) {
			out.URL.Scheme, out.URL.Host, out.URL.User = scheme, c.String(), nil
			// A proxy goes by this field, so there it must hold the checked port.
			if out.Host == "" || c.httpProxy != nil && !withSecrets {
				out.Host = c.authority(scheme)
			}
			if strings.Contains(strings.ToLower(out.Header.Get("Upgrade")), "h2c") {
				out.Header.Del("Upgrade") // HTTP/2 would carry requests past checkRequest
				out.Header.Del("Connection")
			}
		})
	})
}

// authority is t as a URL with that scheme has it.
func (t target) authority(scheme string) string {
	if scheme == "https" {
		return strings.TrimSuffix(t.String(), ":443")
	}
	return strings.TrimSuffix(t.String(), ":80")
}

// checkRequest refuses a request for another host than t. Of an absolute
// target and a Host header, net/http keeps only the target, as HTTP requires.
func (t target) checkRequest(req *http.Request) *refusal {
	if req.Method == http.MethodConnect {
		return t.refuse("CONNECT would reach another host")
	}
	if req.URL.Opaque != "" || req.URL.Path == "*" {
		return t.refuse("the request's target %+.80q is not a path", req.RequestURI)
	}
	named := url.URL{Host: req.Host}
	host, _ := rule.ParseHost(named.Hostname())
	if req.Host != "" && (host != t.host || named.Port() != "" && named.Port() != strconv.Itoa(t.port)) {
		return t.refuse("the request's Host %+.80q is not the host that was dialled", req.Host)
	}
	return nil
}

// transport sends every request along r, on connections from dial.
func (r *route) transport(dial func(ctx context.Context, plainHTTP bool) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		Proxy: func(req *http.Request) (*url.URL, error) {
			if req.URL.Scheme == "https" || r.httpProxy == nil {
				return nil, nil
			}
			return &url.URL{Scheme: "http", Host: r.httpProxy.Host, User: r.httpProxy.User}, nil // dial does the proxy's TLS
		},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, true) },
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := dial(ctx, false)
			if err != nil {
				return nil, err
			}
			return r.gateway.secure(ctx, conn, r.host.String())
		},
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 4 * maxOpening,
	}
}

// forward passes req to next as direct leaves it, and streams the reply back.
func forward(w http.ResponseWriter, req *http.Request, next http.RoundTripper, direct func(out *http.Request)) {
	_ = http.NewResponseController(w).EnableFullDuplex() // every HTTP/1 connection can
	w.Header()["Content-Type"] = nil                     // or the server would guess one
	proxy := httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			// ReverseProxy has tidied these, but they are the guest's to choose.
			r.Out.URL.RawQuery = req.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := req.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
			direct(r.Out)
		},
		Transport:     next,
		FlushInterval: -1,
		BufferPool:    bufferPool{},
		ErrorLog:      discardLog(),
		ErrorHandler:  fail,
	}
	proxy.ServeHTTP(w, req)
}

// fail answers a request with the reason that it went no further.
func fail(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusBadGateway
	if errors.Is(err, ErrRefused) {
		status = http.StatusForbidden
	}
	w.Header().Set("Connection", "close")
	http.Error(w, "sandbox-mcp: "+err.Error(), status)
}

type buffer [256 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

type bufferPool struct{}

func (bufferPool) Get() []byte  { return buffers.Get().(*buffer)[:] }
func (bufferPool) Put(b []byte) { buffers.Put((*buffer)(b)) }
