// Package secret keeps a project's secrets, and keeps them out of what a model
// or a guest gets to read. Start from Open: a Store's Current is the Set that
// masks text. Inject and Scrub are the two directions of a request to a host
// that a secret is bound to; carrying that request is left to package egress.
package secret

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strings"
)

// The sizes that a value may have, in bytes.
const (
	MinSize = 6
	MaxSize = 64 << 10
)

const (
	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	digits  = "0123456789"
)

// Secret is a value that reaches sandboxes as the variable Name.
type Secret struct {
	Name, Value string
	// Hosts are the names, exact or like *.example.com, that the secret is bound
	// to. With none it is a plain variable, and the fields below are empty.
	Hosts []string
	// Header is where a request to those hosts carries it: Authorization unless set.
	Header string
	// Placeholder is what the guest holds instead of the value. The store makes it.
	Placeholder string
}

// NewPlaceholder returns a random stand-in that needs no escaping in a header or a URL.
func NewPlaceholder() string { return "placeholder-" + strings.ToLower(rand.Text()) }

func (s Secret) header() string {
	return textproto.CanonicalMIMEHeaderKey(cmp.Or(s.Header, "Authorization"))
}

func (s Secret) boundTo(host string) bool {
	return slices.ContainsFunc(s.Hosts, func(pattern string) bool {
		if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
			return strings.HasSuffix(host, suffix)
		}
		return host == pattern
	})
}

// madeOf reports whether text is one or more of the characters in alphabet.
func madeOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }

// CheckName refuses what is not a variable's name, and the variables that a sandbox depends on.
func CheckName(name string) error {
	if !isName(name) {
		// The text is left out, since it may be NAME=value.
		return errors.New("a secret's name is that of a variable: up to 128 letters, digits and _, not starting with a digit")
	}
	needed := []string{
		"PATH", "HOME", "IFS", "PWD", "OLDPWD", "SHELL", "USER", "LOGNAME", "HOSTNAME", "TERM", "TMPDIR", "LANG", "ENV", "_",
		"PS1", "PS2", "PS4", "CDPATH", "OPTIND", "UID", "EUID", "PPID", "SHLVL", "RANDOM", "LINENO", "SHELLOPTS", "BASHOPTS", "BASH",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
		"NPM_CONFIG_CAFILE",
	}
	proxies := []string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"}
	if slices.Contains(needed, name) || slices.Contains(proxies, strings.ToLower(name)) ||
		strings.HasPrefix(name, "LC_") || strings.HasPrefix(name, "BASH_") ||
		slices.Contains([]string{"LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT"}, name) {
		return fmt.Errorf("a secret named %s would break the sandbox, which depends on that variable; choose another name", name)
	}
	return nil
}

const maxName = 128

func isName(name string) bool {
	return len(name) <= maxName && madeOf(name, letters+digits+"_") && !madeOf(name[:1], digits)
}

// canonical returns the secret as it is stored, or says what is wrong with it without showing the value.
func (s Secret) canonical() (Secret, error) {
	switch {
	case len(s.Value) < MinSize:
		return s, fmt.Errorf("the value has %d bytes and needs %d: anything shorter turns up by chance in ordinary output, "+
			"where masking it would garble the text and give the value away", len(s.Value), MinSize)
	case len(s.Value) > MaxSize:
		return s, fmt.Errorf("the value is over %d KiB, too much for a variable; upload it as a file", MaxSize>>10)
	case strings.Contains(s.Value, "\x00"):
		return s, errors.New("the value has a NUL byte, which a variable cannot hold; save it as UTF-8, or encode it in base64")
	case len(s.Hosts) == 0 && s.Header != "":
		return s, errors.New("a header is only for a secret that is bound to hosts; name a host too")
	case len(s.Hosts) == 0:
		return Secret{Name: s.Name, Value: s.Value}, nil
	case strings.Trim(s.Value, " \t") != s.Value || strings.ContainsFunc(s.Value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }):
		return s, errors.New("a secret bound to hosts travels in a header, so its value must be one line, with no control characters and no space at either end")
	}
	s.Header = s.header()
	framing := []string{"Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade"}
	if !madeOf(s.Header, letters+digits+"!#$%&'*+-.^_`|~") || slices.Contains(framing, s.Header) {
		return s, fmt.Errorf("%.80q is not a header that can carry a secret; give a name such as X-Api-Key", s.Header)
	}
	hosts := make([]string, len(s.Hosts))
	for i, host := range s.Hosts {
		hosts[i] = canonicalHost(host)
		for label := range strings.SplitSeq(strings.TrimPrefix(hosts[i], "*."), ".") {
			if !madeOf(label, letters+digits+"-_") {
				return s, fmt.Errorf("%.80q is not a host; give a name such as api.example.com or *.example.com, with no scheme, port or path", host)
			}
		}
	}
	slices.Sort(hosts)
	s.Hosts = slices.Compact(hosts)
	return s, nil
}

func canonicalHost(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }
