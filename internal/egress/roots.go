package egress

import (
	"bytes"
	"context"
	"crypto/x509"
	"hash/maphash"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"
)

// HostCertificates returns the roots that the host trusts, as PEM, each once.
// It passes on nothing else from their files, which may hold keys.
func HostCertificates() []byte {
	var sources [][]byte
	for _, file := range []string{
		os.Getenv("SSL_CERT_FILE"),
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	} {
		if bundle, err := os.ReadFile(file); err == nil {
			sources = append(sources, bundle)
			break
		}
	}
	if runtime.GOOS == "darwin" {
		sources = append(sources, systemKeychain())
	}
	for _, variable := range []string{"NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"} {
		if bundle, err := os.ReadFile(os.Getenv(variable)); err == nil {
			sources = append(sources, bundle)
		}
	}
	return certificateBlocks(sources)
}

// systemKeychain returns the certificates that an administrator has added to a Mac.
func systemKeychain() []byte {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	// Without them, the public roots still serve.
	out, _ := exec.CommandContext(ctx, "/usr/bin/security", "find-certificate", "-a", "-p", "/Library/Keychains/System.keychain").Output()
	return out
}

func certificateBlocks(sources [][]byte) (blocks []byte) {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	seed, seen := maphash.MakeSeed(), map[uint64]bool{}
	for _, source := range sources {
		blocks = slices.Grow(blocks, len(source))
		for _, piece := range bytes.Split(source, []byte(begin))[1:] {
			body, _, ended := bytes.Cut(piece, []byte(end))
			// A dash is the start of another block, inside one that was cut short.
			if sum := maphash.Bytes(seed, body); ended && !bytes.Contains(body, []byte("-")) && !seen[sum] {
				seen[sum] = true
				blocks = append(append(append(blocks, begin...), body...), end+"\n"...)
			}
		}
	}
	return blocks
}

func hostRoots() *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(HostCertificates())
	return pool
}
