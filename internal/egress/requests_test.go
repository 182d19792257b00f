package egress

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// Whatever a guest says on a connection to one host, the server there hears of no other, and nothing else is dialled.
func FuzzRequests(f *testing.F) {
	const get = "GET / HTTP/1.1\r\nHost: " + site + "\r\n\r\n"
	f.Add(get + "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n")
	f.Add("GET http://other.test/ HTTP/1.1\r\nHost: " + site + "\r\n\r\n")
	f.Add("POST / HTTP/1.1\r\nHost: " + site + "\r\nTransfer-Encoding: chunked\r\nContent-Length: 3\r\n\r\n1\r\na\r\n0\r\n\r\n" + get)
	f.Add("CONNECT other.test:443 HTTP/1.1\r\nHost: " + site + "\r\n\r\n")
	f.Fuzz(func(t *testing.T, said string) {
		w := newWorld(t, site)
		w.serve("80", func(_ http.ResponseWriter, req *http.Request) {
			if host, _, _ := strings.Cut(req.Host, ":"); !strings.EqualFold(strings.TrimSuffix(host, "."), site) {
				t.Errorf("the server was asked for %q", req.Host)
			}
		})
		conn := w.dial(site + ":80")
		_, _ = io.WriteString(conn, said) // a refusal may end it at any point
		_ = conn.CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, address := range w.dialed {
			if address != siteAddress+":80" {
				t.Errorf("%s was dialled", address)
			}
		}
	})
}
