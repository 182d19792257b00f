package image

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

// behindProxy is the address to which the proxy sends every connection.
var behindProxy atomic.Pointer[string]

// TestMain sets the proxy, which Go reads once per process. It also keeps every
// test on loopback.
func TestMain(m *testing.M) {
	proxy := httptest.NewServer(http.HandlerFunc(tunnel))
	defer proxy.Close()
	for name, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "HTTP_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		must(0, os.Setenv(name, value))
	}
	m.Run()
}

func tunnel(w http.ResponseWriter, r *http.Request) {
	address := behindProxy.Load()
	if r.Method != http.MethodConnect || address == nil {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	server := must(net.Dial("tcp", *address))
	client, _, err := http.NewResponseController(w).Hijack()
	must(0, err)
	defer client.Close()
	must(io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"))
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// authority is made once, because Go reads SSL_CERT_FILE once per process too.
var authority = selfSigned("registry.test")

func selfSigned(host string) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	must(0, err)
	template := &x509.Certificate{DNSNames: []string{host}, NotAfter: time.Now().Add(24 * time.Hour)}
	return tls.Certificate{Certificate: [][]byte{must(x509.CreateCertificate(rand.Reader, template, template, public, private))}, PrivateKey: private}
}

func TestPullUsesTheHostsProxyAndAuthorities(t *testing.T) {
	if runtime.GOOS == "darwin" {
		t.Skip("needs SSL_CERT_FILE, and macOS takes its authorities from the keychain")
	}
	t.Setenv("SSL_CERT_FILE", tempFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Certificate[0]})))
	reg, s := newRegistry(t), Open(t.TempDir())
	reg.push(t, "app", imageOf("amd64", "one"))
	pullFrom := func(certificate tls.Certificate) (*Image, error) {
		server := httptest.NewUnstartedServer(reg)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		defer server.Close()
		behindProxy.Store(new(server.Listener.Addr().String()))
		defer behindProxy.Store(nil)
		return s.Pull(t.Context(), "registry.test/app", "amd64")
	}
	img, err := pullFrom(authority)
	check(t, err)
	wantLayers(t, s, img, "one")
	_, err = pullFrom(selfSigned("registry.test"))
	wantError(t, err, "the certificate of registry.test is not trusted")
}

// answering stands in for the network.
type answering struct{}

func (answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: http.NoBody}, nil
}

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	for _, c := range []struct {
		registry, url string
		allowed       bool
	}{
		{"registry.test", "https://storage.test/", true},
		{"localhost", "http://localhost/", true},
		{"[::1]:5000", "http://127.0.0.2:5001/", true},
		{"registry.test", "http://registry.test/", false},
		{"registry.test", "http://localhost/", false},
		{"localhost:5000", "http://storage.test/", false},
	} {
		resp, err := httpsOnly{answering{}, c.registry}.RoundTrip(httptest.NewRequest(http.MethodGet, c.url, nil))
		if err == nil {
			resp.Body.Close()
		}
		if (err == nil) != c.allowed {
			t.Errorf("%s for %s: got %v", c.url, c.registry, err)
		}
	}
}
