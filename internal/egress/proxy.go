package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"sandbox-mcp/internal/egress/rule"
)

// dialProxy connects to the host's proxy. Its errors never hold the credentials.
func (g *Gateway) dialProxy(ctx context.Context, proxy *url.URL) (net.Conn, error) {
	port, err := rule.PortOf(proxy)
	if err != nil {
		return nil, fmt.Errorf("the host's proxy is %s://%s; only http:// and https:// proxies work, on ports 1 to 65535", proxy.Scheme, proxy.Host)
	}
	conn, err := g.options.Dial(ctx, net.JoinHostPort(proxy.Hostname(), strconv.Itoa(port)))
	if err == nil && proxy.Scheme == "https" {
		conn, err = g.secure(ctx, conn, proxy.Hostname())
	}
	if err != nil {
		return nil, fmt.Errorf("reach the host's proxy: %w", err)
	}
	return conn, nil
}

// secure starts TLS on conn, trusting what the host trusts. It closes conn if that fails.
func (g *Gateway) secure(ctx context.Context, conn net.Conn, name string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	secured := tls.Client(conn, &tls.Config{ServerName: name, RootCAs: g.roots()})
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}

// tunnel asks the proxy for a connection to address.
func (g *Gateway) tunnel(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	conn, err := g.dialProxy(ctx, proxy)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = requestTunnel(conn, proxy.User, address)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the host's proxy %s: %w", proxy.Host, err)
	}
	return conn, nil
}

func requestTunnel(conn net.Conn, user *url.Userinfo, address string) error {
	request := "CONNECT " + address + " HTTP/1.1\r\nHost: " + address + "\r\n"
	if user != nil {
		password, _ := user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return err
	}
	// A byte at a time, because what follows the header belongs to the guest.
	var header []byte
	for b := make([]byte, 1); !bytes.HasSuffix(header, []byte("\n\r\n")) && !bytes.HasSuffix(header, []byte("\n\n")); header = append(header, b[0]) {
		if len(header) == maxOpening {
			return errors.New("its reply is too long")
		}
		if _, err := io.ReadFull(conn, b); err != nil {
			return err
		}
	}
	reply, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(header)), nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return nil
}
