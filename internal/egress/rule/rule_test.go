package rule

import (
	"strings"
	"testing"
)

func TestCanonicalSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"Example.COM.": "example.com", "*.Example.com.:0443": "*.example.com:443", "*": "*", "*:22": "*:22",
		"@Packages": "@packages", "@code": "@code", "my_host": "my_host",
		"192.0.2.1/32": "192.0.2.1", "192.0.2.9/24:80": "192.0.2.0/24:80", "::ffff:192.0.2.1": "192.0.2.1",
		"::ffff:10.0.0.0/104": "10.0.0.0/8", "[2001:DB8::1]": "2001:db8::1", "[2001:db8::/32]:80": "[2001:db8::/32]:80",
	} {
		if r, err := Parse(text); err != nil || r.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, r, err, want)
		}
	}
}

func TestBadRules(t *testing.T) {
	const general = "write it like example.com"
	for text, want := range map[string]string{
		"https://me:pw@example.com:8443/x": `such as "example.com:8443"`, "@all": "use @packages or @code",
		"example.com:0": "not a port", "example.com:": "not a port", "": general, "a..b": general, "a.*.b": general,
		"*example.com": general, "*.192.0.2.1": general, "example.com/path": general, "fe80::1%eth0": general,
		"127.1": general, "2130706433": general, "0x7f000001": general, "a\r\nb": general, "-a": general,
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) gave %v, want an error with %q", text, err, want)
		}
	}
}

func TestExact(t *testing.T) {
	for text, want := range map[string]bool{"a.test:80": true, "::1": true, "*.a.test": false, "10.0.0.0/8": false, "*": false, "@code": false} {
		if r, _ := Parse(text); r.Exact() != want {
			t.Errorf("%s: Exact() = %t", text, !want)
		}
	}
}

func FuzzRulesReadBack(f *testing.F) {
	for _, seed := range []string{"*.a.test:1", "[::1]:80", "10.0.0.1/8", "A."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := Parse(text); err == nil {
			if again, err := Parse(r.String()); err != nil || again != r {
				t.Errorf("%q is spelled %q, which reads as %v, %v", text, r, again, err)
			}
		}
	})
}
