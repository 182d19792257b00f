package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"sandbox-mcp/internal/wire"
)

func describe(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "served %s%s %s", r.Host, r.RequestURI, r.Header.Get("Upgrade"))
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, struct{ io.Reader }{conn}) }

func expect(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

// hello returns a ClientHello for name, in records of at most size bytes.
func hello(name string, size int) (records []byte) {
	near, far := net.Pipe()
	defer far.Close()
	go func() { _ = tls.Client(near, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() }()
	whole := make([]byte, 16<<10)
	for rest := whole[5:must(far.Read(whole))]; len(rest) > 0; rest = rest[min(size, len(rest)):] {
		n := min(size, len(rest))
		records = append(append(records, 22, 3, 1, byte(n>>8), byte(n)), rest[:n]...)
	}
	return records
}

func TestTLSNameMustAgree(t *testing.T) {
	for _, port := range []string{"443", "8443"} {
		w := newWorld(t, site, siteAddress)
		w.place(siteAddress+":"+port, w.listen(echo))
		for _, c := range []struct {
			host, name string
			passes     bool
		}{{site, "Example.com", true}, {site, "other.test", false}, {site, "", false}, {siteAddress, "", true}, {siteAddress, site, false}} {
			for _, size := range []int{16 << 10, 3} {
				sent := string(hello(c.name, size))
				if got := w.exchange(c.host+":"+port, sent); (got == sent) != c.passes || w.lastEvent().Allowed != c.passes {
					t.Errorf("port %s, %+v, records of %d: got %d of %d bytes back, %+v", port, c, size, len(got), len(sent), w.lastEvent())
				}
			}
		}
	}
}

func TestEveryRequestMustAgree(t *testing.T) {
	for _, port := range []string{"80", "8080"} {
		w := newWorld(t, site)
		w.serve(port, describe)
		for _, bad := range []string{
			"GET / HTTP/1.1\r\nHost: other.test",
			"GET / HTTP/1.1\r\nHost: example.com:81",
			"GET http://other.test/ HTTP/1.1\r\nHost: example.com",
			"GET http:http://other.test/ HTTP/1.1\r\nHost: example.com",
			"CONNECT example.com:" + port + " HTTP/1.1\r\nHost: example.com",
		} {
			got := w.exchange(site+":"+port, "GET /a%2Fb?c;d HTTP/1.1\r\nHost: EXAMPLE.com\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"+bad+"\r\n\r\n")
			contains(t, got, "served EXAMPLE.com/a%2Fb?c;d HTTP/1.1 403 Forbidden", w.lastEvent().Reason)
			if w.lastEvent().Allowed {
				t.Errorf("%q was not recorded", bad)
			}
		}
		contains(t, w.exchange(site+":"+port, "GET /old HTTP/1.0\r\n\r\n"), "served example.com")
	}
}

func TestARequestInPiecesIsStillChecked(t *testing.T) {
	w := newWorld(t, site)
	w.place(siteAddress+":8080", w.listen(echo))
	conn := w.dial(site + ":8080")
	must(io.WriteString(conn, "GET / HT"))
	expect(t, conn, "GET / HT")
	must(io.WriteString(conn, "TP/1.1\r\nHost: other.test\r\n\r\n"))
	expect(t, conn, "HTTP/1.1 403")
}

func TestOtherProtocols(t *testing.T) {
	w := newWorld(t, site)
	l := w.listen(func(conn *net.TCPConn) {
		must(io.WriteString(conn, "ready\n"))
		echo(conn)
		_, _ = io.WriteString(conn, "bye")
	})
	for _, port := range []string{"25", "80", "443"} {
		w.place(siteAddress+":"+port, l)
	}
	for _, message := range []string{"PING", "GET key\r\n", "\x16", "\x00\x01"} {
		conn := w.dial(site + ":25")
		expect(t, conn, "ready\n")
		must(io.WriteString(conn, message))
		expect(t, conn, message)
		if err := conn.CloseWrite(); err != nil {
			t.Fatal(err)
		}
		expect(t, conn, "bye")
		for _, port := range []string{"80", "443"} {
			if got := w.exchange(site+":"+port, message); got != "" || w.lastEvent().Allowed {
				t.Errorf("%q on port %s got %q, %+v", message, port, got, w.lastEvent())
			}
		}
	}
	bulk := strings.Repeat("a", 3*maxOpening)
	if got := w.exchange(site+":25", bulk); got != "ready\n"+bulk+"bye" {
		t.Errorf("got %d bytes for %d", len(got), len(bulk))
	}
}

func TestContinueStreamingAndUpgrade(t *testing.T) {
	w := newWorld(t, site)
	seen := make(chan struct{})
	w.serve("80", func(rw http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(rw)
		if r.Header.Get("Upgrade") == "" {
			must(rw.Write(must(io.ReadAll(r.Body))))
			_ = control.Flush()
			<-seen
			return
		}
		conn, _, _ := control.Hijack()
		defer conn.Close()
		must(io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"))
		echo(conn.(*net.TCPConn))
	})
	conn := w.dial(site + ":80")
	replies := bufio.NewReader(conn)
	send := func(text string, status int) io.Reader {
		must(io.WriteString(conn, text))
		for {
			reply := must(http.ReadResponse(replies, nil)) //nolint:bodyclose // it would wait for the rest
			if reply.StatusCode == status {
				return reply.Body
			} else if reply.StatusCode != http.StatusContinue {
				t.Fatalf("got %s, want %d", reply.Status, status)
			}
		}
	}
	send("POST / HTTP/1.1\r\nHost: example.com\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n", 100)
	body := send("data", 200)
	expect(t, body, "data")
	close(seen)
	must(io.ReadAll(body))
	send("GET / HTTP/1.1\r\nHost: example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", 101)
	must(io.WriteString(conn, "frame"))
	expect(t, replies, "frame")
}

func TestAReplyCutShortStaysCutShort(t *testing.T) {
	w := newWorld(t, site)
	w.place(siteAddress+":80", w.listen(func(conn *net.TCPConn) {
		must(conn.Read(make([]byte, 4096)))
		must(io.WriteString(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"))
	}))
	got := w.exchange(site+":80", "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n")
	if !strings.HasSuffix(got, "half\r\n") {
		t.Errorf("got %q", got)
	}
}

func TestCancellingEndsBothSides(t *testing.T) {
	for _, message := range []string{"\x00", "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n"} {
		w := newWorld(t, site)
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan struct{})
		w.place(siteAddress+":81", w.listen(func(conn *net.TCPConn) {
			must(conn.Read(make([]byte, 1)))
			cancel()
			_, _ = io.Copy(io.Discard, conn)
			close(ended)
		}))
		near, far := socketPair()
		must(io.WriteString(near, message))
		if err := w.Connect(ctx, site, 81, func() (wire.HalfCloser, error) { return far, nil }); err != nil {
			t.Error(err)
		}
		<-ended
		near.Close()
	}
}

// A verdict must not depend on where the reads happen to end.
func FuzzSniffKeepsItsVerdict(f *testing.F) {
	f.Add(hello(site, 100), 300)
	f.Add([]byte("\r\nget /\tHTTP/1.0\n"), 5)
	f.Fuzz(func(t *testing.T, opening []byte, cut int) {
		if cut < 1 || cut > len(opening) || len(opening) >= maxOpening {
			return
		}
		early, earlyName := sniff(opening[:cut])
		if late, lateName := sniff(opening); early != undecided && (early != late || earlyName != lateName) {
			t.Errorf("%d %q became %d %q", early, earlyName, late, lateName)
		}
	})
}

func BenchmarkHTTP(b *testing.B) {
	for _, size := range []int{1, 64 << 20} {
		w := newWorld(b, site)
		body := bytes.Repeat([]byte("x"), size)
		w.serve("8080", func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Length", fmt.Sprint(size))
			_, _ = rw.Write(body)
		})
		gateway := w.listen(func(conn *net.TCPConn) {
			_ = w.Connect(b.Context(), site, 8080, func() (wire.HalfCloser, error) { return conn, nil })
		})
		for name, address := range map[string]string{"direct": w.servers[siteAddress+":8080"], "gateway": gateway.Addr().String()} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(size))
				buffer := make([]byte, 256<<10)
				for b.Loop() {
					conn := must(net.Dial("tcp", address))
					must(io.WriteString(conn, "GET / HTTP/1.1\r\nHost: example.com\r\nConnection: close\r\n\r\n"))
					must(io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, buffer))
					conn.Close()
				}
			})
		}
	}
}
