package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"sandbox-mcp/internal/egress/rule"
)

// Authority signs the certificates that a guest sees for hosts with secrets.
// Its key never leaves memory.
type Authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// NewAuthority makes an authority with a key and a name of its own.
func NewAuthority() (*Authority, error) {
	template := newTemplate("sandbox-mcp "+rand.Text()[:8], 10*365)
	template.IsCA, template.MaxPathLenZero, template.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	key, der, err := issue(template, nil)
	if err != nil {
		return nil, fmt.Errorf("make a certificate authority: %w", err)
	}
	certificate, err := x509.ParseCertificate(der)
	return &Authority{key, certificate}, err
}

// PEM returns the certificate for a guest to trust.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// serverConfig stands in for host.
func (a *Authority) serverConfig(host rule.Host) *tls.Config {
	return &tls.Config{
		NextProtos:             []string{"http/1.1"},
		SessionTicketsDisabled: true, // no later connection would have their key
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			template := newTemplate("sandbox-mcp gateway", 30)
			template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
			if host.Addr.IsValid() {
				template.IPAddresses = []net.IP{host.Addr.AsSlice()}
			} else {
				template.DNSNames = []string{host.Name}
			}
			key, der, err := issue(template, a)
			return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
		},
	}
}

// newTemplate starts in the past, since a guest's clock lags after the host has slept.
func newTemplate(name string, days int) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: now.AddDate(0, 0, -30), NotAfter: now.AddDate(0, 0, days),
		BasicConstraintsValid: true,
	}
}

// issue certifies a new key, which signs for itself if issuer is nil.
func issue(template *x509.Certificate, issuer *Authority) (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if issuer == nil {
		issuer = &Authority{key, template}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	return key, der, err
}
