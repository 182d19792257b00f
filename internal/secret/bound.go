package secret

import (
	"encoding/base64"
	"net/http"
	"strings"
)

// Inject puts each secret's value in place of its placeholder, in that secret's
// own header and nowhere else. It looks inside Basic authentication too.
func Inject(h http.Header, bound []Secret) {
	for _, secret := range bound {
		if secret.Placeholder == "" {
			continue
		}
		values := h[secret.header()]
		for i, value := range values {
			values[i] = secret.inject(value)
		}
	}
}

func (s Secret) inject(value string) string {
	if scheme, encoded, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Basic") {
		login, err := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " ="))
		if err == nil && strings.Contains(string(login), s.Placeholder) {
			return scheme + " " + base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(string(login), s.Placeholder, s.Value)))
		}
	}
	return strings.ReplaceAll(value, s.Placeholder, s.Value)
}

// Scrub returns a Replacer that turns each value, in any form that Mask knows,
// back into its placeholder. It is worth keeping for a connection's life.
func Scrub(bound []Secret) *Replacer {
	var patterns []pattern
	for _, secret := range bound {
		patterns = append(patterns, forms(secret.Value, secret.Placeholder)...)
	}
	return newReplacer(patterns)
}
