package testkit

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Internet is a corporate network on loopback: a proxy behind which one handler
// answers for every host, with certificates from a private authority. It
// forwards nothing.
type Internet struct {
	Port      int // of the handler, over plain HTTP and without the proxy
	ProxyPort int

	dir                  string
	plain, secure, proxy *httptest.Server

	mu       sync.Mutex
	requests []Request
}

// Request is what an [Internet] was asked.
type Request struct {
	URL    string
	Header http.Header
}

// NewInternet starts the servers. The caller must Close them.
func NewInternet(handler http.Handler) (*Internet, error) {
	authority, err := newAuthority()
	if err != nil {
		return nil, err
	}
	n := &Internet{}
	if n.dir, err = os.MkdirTemp("", "sandbox-mcp-authority-"); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(n.dir, 0o755), os.WriteFile(n.authorityFile(), authority.pem(), 0o644)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(n.dir))
	}
	recorded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.record(r)
		handler.ServeHTTP(w, r)
	})
	n.plain = httptest.NewServer(recorded)
	n.secure = httptest.NewUnstartedServer(recorded)
	n.secure.TLS = &tls.Config{GetCertificate: authority.issue}
	n.secure.Config.ErrorLog = log.New(io.Discard, "", 0) // tests break handshakes on purpose
	n.secure.StartTLS()
	n.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			n.tunnel(w, r)
		} else {
			recorded(w, r)
		}
	}))
	n.Port, n.ProxyPort = PortOf(n.plain.Listener), PortOf(n.proxy.Listener)
	return n, nil
}

// PortOf returns the port of a TCP listener.
func PortOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func (n *Internet) authorityFile() string { return filepath.Join(n.dir, "authority.pem") }

// Env returns the variables of a host on this network, for [Home.With].
func (n *Internet) Env() []string {
	env := []string{"SSL_CERT_FILE=" + n.authorityFile(), "NO_PROXY=", "no_proxy="}
	for _, key := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		env = append(env, key+"="+n.proxy.URL)
	}
	return env
}

func (n *Internet) record(r *http.Request) {
	scheme := "http://"
	if r.TLS != nil {
		scheme = "https://"
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.requests = append(n.requests, Request{scheme + r.Host + r.URL.RequestURI(), r.Header.Clone()})
}

// Requests returns the requests so far whose URL holds part, oldest first.
func (n *Internet) Requests(part string) []Request {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.requests), func(r Request) bool { return !strings.Contains(r.URL, part) })
}

// tunnel leads to the TLS server for port 443, and to the plain one for any other.
func (n *Internet) tunnel(w http.ResponseWriter, r *http.Request) {
	target := n.plain
	if r.URL.Port() == "443" {
		target = n.secure
	}
	server, err := net.Dial("tcp", target.Listener.Addr().String())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	// Either end may hang up at any time.
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, buffered)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}

// Close stops the servers.
func (n *Internet) Close() error {
	for _, server := range []*httptest.Server{n.proxy, n.secure, n.plain} {
		server.CloseClientConnections()
		server.Close()
	}
	return os.RemoveAll(n.dir)
}
