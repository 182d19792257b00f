package egress

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/egress/rule"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/testkit"
)

const (
	token       = "real-token-0123456789"
	placeholder = "placeholder-for-the-token"
)

func bindToken(w *world) {
	w.options.Bound = func(string) []secret.Secret { return []secret.Secret{{Value: token, Placeholder: placeholder}} }
}

func reveal(w http.ResponseWriter, r *http.Request) {
	sent := r.Header.Get("Authorization")
	text := fmt.Sprintf("real=%t, you sent %s", sent == token, sent)
	w.Header().Set("X-Echo", sent)
	w.WriteHeader(http.StatusEarlyHints)
	switch r.URL.Path {
	case "/gzip":
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		fmt.Fprint(z, text)
		z.Close()
	case "/br":
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, text)
	case "/trailer":
		w.Header().Set(http.TrailerPrefix+"X-Late", sent)
		fmt.Fprint(w, text)
	case "/stream":
		fmt.Fprint(w, "data: 1\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	default:
		fmt.Fprint(w, text)
	}
}

func TestABoundSecretGoesOutAndNeverComesBack(t *testing.T) {
	w := newWorld(t, site)
	bindToken(w)
	for _, port := range []string{"80", "443", "8443"} {
		w.serve(port, reveal)
	}
	for _, rest := range []string{"/", "/gzip", "/trailer", ":8443/"} {
		got := w.get("https://"+site+rest, w.options.Authority, placeholder)
		contains(t, got, "real=true, you sent "+placeholder, "X-Echo: "+placeholder)
		lacks(t, got, token)
	}
	contains(t, w.get("https://example.com/br", w.options.Authority, placeholder), "502", "cannot be checked")
	contains(t, w.get("http://example.com/", w.options.Authority, placeholder), "real=false")

	var hint string
	ctx, cancel := context.WithCancel(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(_ int, h textproto.MIMEHeader) error { hint = h.Get("X-Echo"); return nil },
	}))
	defer cancel()
	req := must(http.NewRequestWithContext(ctx, http.MethodGet, "https://example.com/stream", nil))
	req.Header.Set("Authorization", placeholder)
	reply, err := w.client(w.options.Authority).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	expect(t, reply.Body, "data: 1\n\n")
	contains(t, hint, placeholder)
	w.link.Close()
}

func TestASecretIsNotSentToAnImpostor(t *testing.T) {
	w := newWorld(t, site)
	bindToken(w)
	w.serve("443", func(http.ResponseWriter, *http.Request) { t.Error("the request arrived") })
	w.issuer = must(NewAuthority())
	contains(t, w.get("https://example.com/", w.options.Authority, placeholder), "502", "certificate")
}

func writeFile(t *testing.T, content []byte) string {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// Python 3.13 asks OpenSSL for the same checks.
func TestLeavesPassStrictVerification(t *testing.T) {
	testkit.Check(t, testkit.Need("openssl"))
	a := must(NewAuthority())
	leaf := must(a.serverConfig(rule.Host{Name: site}).GetCertificate(&tls.ClientHelloInfo{}))
	leafFile := writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Certificate[0]}))
	out, err := exec.Command("openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", writeFile(t, a.PEM()), leafFile).CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestHostCertificatesHoldNoKey(t *testing.T) {
	first, second := string(must(NewAuthority()).PEM()), string(must(NewAuthority()).PEM())
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("key")}))
	t.Setenv("SSL_CERT_FILE", writeFile(t, []byte(first+key)))
	t.Setenv("REQUESTS_CA_BUNDLE", "")
	t.Setenv("NODE_EXTRA_CA_CERTS", writeFile(t, []byte("-----BEGIN CERTIFICATE-----\n"+key+"-----END CERTIFICATE-----\n"+second)))
	got := string(HostCertificates())
	contains(t, got, first, second)
	lacks(t, got, "PRIVATE KEY")
}
