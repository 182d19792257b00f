package web

import (
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// policy lets the dashboard load only its own files, and lets no string become markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guard keeps other sites out: those that point a name of theirs at this
// machine, and those that call from a page, a sandbox's forwarded one among them.
func guard(names []string, loopback bool, next http.Handler) http.Handler {
	fixed := http.Header{
		"Content-Security-Policy":      {policy},
		"X-Content-Type-Options":       {"nosniff"},
		"Cache-Control":                {"no-store"},
		"Referrer-Policy":              {"same-origin"},
		"Cross-Origin-Opener-Policy":   {"same-origin"},
		"Cross-Origin-Resource-Policy": {"same-origin"},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), fixed)
		switch origin := r.Header.Get("Origin"); {
		case !knownHost(r.Host, names, loopback):
			writeError(w, refuse(http.StatusForbidden, "this server does not answer to the name %.200q; use its address, or start it with --allow-host and that name", r.Host))
		case origin != "" && !sameOrigin(origin, r.Host):
			writeError(w, refuse(http.StatusForbidden, "pages from %.200q may not call this server; call it from a program, or open the dashboard with `sandbox-mcp ui`", origin))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// knownHost ignores the port, which a tunnel changes. An address is safe, since only a name can be rebound.
func knownHost(header string, names []string, loopback bool) bool {
	host := hostName(header)
	if address, err := netip.ParseAddr(host); err == nil && (!loopback || address.IsLoopback() || address.IsUnspecified()) {
		return true
	}
	return host == "localhost" || host != "" && slices.ContainsFunc(names, func(name string) bool { return hostName(name) == host })
}

func hostName(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}

func sameOrigin(origin, host string) bool {
	u, err := url.Parse(origin)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && strings.EqualFold(u.Host, host)
}

func isLoopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}
