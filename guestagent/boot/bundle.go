package boot

import (
	"bytes"
	"os"

	"sandbox-mcp/shell/proc"
)

// WriteBundle joins the image's certificate authorities to the keeper's, and reports whether file has them.
func WriteBundle(file string, extra []byte) bool {
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if own, err := proc.ReadFile(path); err == nil && len(extra) > 0 {
			if !bytes.HasPrefix(extra, own) {
				extra = bytes.Join([][]byte{own, extra}, []byte("\n"))
			}
			break
		}
	}
	return len(extra) > 0 && os.WriteFile(file, extra, 0o644) == nil
}

// BundleVariables points TLS libraries at a file of certificates.
func BundleVariables(file string) (env []string) {
	// An npmrc that names a cafile would make npm ignore Node's variable.
	for _, name := range []string{"SSL_CERT_FILE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE"} {
		env = append(env, name+"="+file)
	}
	return env
}
