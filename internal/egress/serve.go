package egress

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"sandbox-mcp/internal/wire"
)

// abandonedAfter is how long a reply may stall once the guest has stopped
// sending. That a client has left looks just like a half-close.
const abandonedAfter = time.Minute

func discardLog() *log.Logger { return log.New(io.Discard, "", 0) }

// serveHTTP answers the guest's requests, which start with opening, until its
// connection ends. With a tlsConfig they come inside TLS.
func serveHTTP(ctx context.Context, guest wire.HalfCloser, opening []byte, tlsConfig *tls.Config, handler http.HandlerFunc) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	near, far := net.Pipe()
	defer near.Close()
	adapted := &guestConn{Conn: near, guest: guest, end: cancel}
	go adapted.feed(ctx, far, opening)
	var conn net.Conn = adapted
	if tlsConfig != nil {
		conn = tls.Server(conn, tlsConfig)
	}
	server := http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			// The server would cancel the request at a half-close.
			reqCtx, cancel := context.WithCancel(context.WithoutCancel(req.Context()))
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
			handler(w, req.WithContext(reqCtx))
		}),
		MaxHeaderBytes: 4 * maxOpening,
		ErrorLog:       discardLog(),
		Protocols:      new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	_ = server.Serve(&oneListener{conn}) // returns at once, leaving conn served
	<-ctx.Done()
}

// guestConn is a guest's stream as the net.Conn that http.Server needs. Reads
// come through a pipe, for the sake of its deadlines; writes go straight out.
type guestConn struct {
	net.Conn
	guest wire.HalfCloser
	end   func()
	wrote atomic.Bool
}

func (c *guestConn) feed(ctx context.Context, pipe net.Conn, opening []byte) {
	defer c.end()
	_, err := pipe.Write(opening)
	if err == nil {
		_, err = io.Copy(pipe, c.guest)
	}
	pipe.Close()
	if err != nil {
		return
	}
	gone := hangUp(c.guest)
	for moving := true; moving; moving = c.wrote.Swap(false) {
		select {
		case <-time.After(abandonedAfter):
		case <-gone:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (c *guestConn) Write(p []byte) (int, error) {
	c.wrote.Store(true)
	return c.guest.Write(p)
}

func (c *guestConn) CloseWrite() error { return c.guest.CloseWrite() }

func (c *guestConn) Close() error {
	defer c.end()
	return c.CloseWrite()
}

type oneListener struct{ conn net.Conn }

func (l *oneListener) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		return nil, net.ErrClosed
	}
	l.conn = nil
	return conn, nil
}

func (*oneListener) Close() error   { return nil }
func (*oneListener) Addr() net.Addr { return &net.TCPAddr{} }
