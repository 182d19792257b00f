package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"errors"
)

// Bequest is an Authority on its way to the keeper of a live clone, whose
// running programs trust no other. It must never be written to a disk.
type Bequest struct{ Key, Certificate []byte }

// Bequeath returns what Inherit takes.
func (a *Authority) Bequeath() Bequest {
	key, _ := a.key.Bytes() // it fails only for an unknown curve
	return Bequest{key, a.certificate.Raw}
}

// Inherit returns the authority that was bequeathed.
func (b Bequest) Inherit() (*Authority, error) {
	key, keyErr := ecdsa.ParseRawPrivateKey(elliptic.P256(), b.Key)
	certificate, err := x509.ParseCertificate(b.Certificate)
	return &Authority{key, certificate}, errors.Join(keyErr, err)
}
