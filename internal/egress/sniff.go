package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"golang.org/x/net/http/httpguts"
)

// maxOpening bounds what is held while a connection's protocol is unknown.
const maxOpening = 64 << 10

type protocol int

const (
	undecided protocol = iota // more bytes are needed
	otherProtocol
	plainHTTP
	tlsHello
	brokenTLS
)

// sniff names the protocol that a client's opening bytes belong to, and for TLS
// the server that they ask for.
func sniff(opening []byte) (p protocol, serverName string) {
	const handshakeRecord, majorVersion = 22, 3
	whenTooLong := otherProtocol
	if opening[0] == handshakeRecord && (len(opening) == 1 || opening[1] == majorVersion) {
		p, serverName = sniffTLS(opening)
		whenTooLong = brokenTLS
	} else {
		p = sniffHTTP(opening)
	}
	if p == undecided && len(opening) >= maxOpening {
		p = whenTooLong
	}
	return p, serverName
}

// sniffHTTP is as lenient about a request line as any server.
func sniffHTTP(opening []byte) protocol {
	line, _, whole := bytes.Cut(bytes.TrimLeft(opening, " \t\r\n"), []byte("\n"))
	method := line
	if i := bytes.IndexAny(line, " \t"); i >= 0 {
		method = line[:i]
	}
	switch {
	case bytes.ContainsFunc(method, func(r rune) bool { return !httpguts.IsTokenRune(r) }):
		return otherProtocol
	case !whole:
		return undecided
	}
	words := bytes.Fields(line)
	if len(words) >= 3 && bytes.HasPrefix(bytes.ToUpper(words[len(words)-1]), []byte("HTTP/1.")) {
		return plainHTTP
	}
	return otherProtocol
}

// sniffTLS has crypto/tls read the hello, so that fragments are joined, and a
// hello with two names is rejected, just as a server would.
func sniffTLS(opening []byte) (p protocol, serverName string) {
	err := tls.Server(recording{bytes: bytes.NewReader(opening)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			p, serverName = tlsHello, hello.ServerName
			return nil, errors.ErrUnsupported // ends the handshake
		},
	}).Handshake()
	if p == tlsHello || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return p, serverName
	}
	return brokenTLS, ""
}

// recording is as much of a connection as reading a hello takes.
type recording struct {
	net.Conn
	bytes io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.bytes.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }
