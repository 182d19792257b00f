package image

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

const (
	connectTimeout = 15 * time.Second
	stallTimeout   = time.Minute
)

// newTransport uses the host's proxy variables and certificate authorities.
func newTransport() *http.Transport {
	dialer := net.Dialer{Timeout: connectTimeout}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: connectTimeout,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatientConn{conn}, nil
		},
	}
}

// impatientConn fails a download that stalls, however long a moving one takes.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// httpsOnly lets plain HTTP pass only from a registry on loopback to loopback.
// The library alone would also send logins in the clear to private addresses.
type httpsOnly struct {
	next     http.RoundTripper
	registry string
}

func (t httpsOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme == "https" || (isLoopback(t.registry) && isLoopback(req.URL.Host)) {
		return t.next.RoundTrip(req)
	}
	if req.Body != nil {
		req.Body.Close()
	}
	return nil, fmt.Errorf("plain HTTP to %s is refused: only a registry on loopback may use it", req.URL.Host)
}

// isLoopback takes a host with or without a port.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
