// Package proxy is the network of a sandbox that shares the host's loopback: an
// HTTP proxy that asks the keeper to make each connection by name. It decides
// nothing: the policy is the keeper's. Start from Start.
package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"sandbox-mcp/internal/accept"
	"sandbox-mcp/internal/wire"
)

const (
	maxHead      = 64 << 10
	headPatience = 30 * time.Second
)

type server struct {
	keeper wire.Caller
	login  string // as a header gives it; any user of the host can reach the port
}

// Start serves for as long as the agent runs, and returns the variables that lead programs here.
func Start(listener *net.TCPListener, keeper wire.Caller) (env []string) {
	login := "sandbox:" + rand.Text()
	s := &server{keeper: keeper, login: base64.StdEncoding.EncodeToString([]byte(login))}
	go accept.Each(listener.AcceptTCP, accept.AtMost(wire.MaxConnections, s.carry))
	address, direct := "http://"+login+"@"+listener.Addr().String(), "localhost,127.0.0.1,::1,0.0.0.0"
	return []string{
		"http_proxy=" + address, "https_proxy=" + address, "no_proxy=" + direct,
		"HTTP_PROXY=" + address, "HTTPS_PROXY=" + address, "NO_PROXY=" + direct,
		"NODE_USE_ENV_PROXY=1", "GIT_HTTP_PROXY_AUTHMETHOD=basic",
	}
}

func (s *server) carry(c *net.TCPConn) {
	defer c.Close()
	_ = c.SetReadDeadline(time.Now().Add(headPatience)) // a closed connection fails below
	head := bufio.NewReader(io.LimitReader(c, maxHead))
	req, err := readRequest(head)
	if err != nil {
		refuse(c, "400 Bad Request", err)
		return
	}
	if subtle.ConstantTimeCompare([]byte(req.login), []byte(s.login)) != 1 {
		refuse(c, "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"sandbox\"", errors.New("send the login that $HTTPS_PROXY holds"))
		return
	}
	stream, err := wire.Dial.Open(context.Background(), s.keeper, req.to)
	if err != nil {
		refuse(c, "403 Forbidden", err)
		return
	}
	if req.onward == nil {
		_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\n\r\n") // a failure on either side ends Join
	}
	early, _ := head.Peek(head.Buffered())
	if first := slices.Concat(req.onward, early); len(first) > 0 {
		_, _ = stream.Write(first)
	}
	_ = c.SetReadDeadline(time.Time{})
	stream.Join(c)
}

// refuse reads on for a moment, or the reset for an unread body could overtake the reply.
func refuse(c *net.TCPConn, status string, cause error) {
	_, _ = fmt.Fprintf(c, "HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s\n", status, len(cause.Error())+1, cause)
	_ = c.CloseWrite()
	_ = c.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = io.Copy(io.Discard, c)
}

// request is the head of a request to the proxy.
type request struct {
	to     wire.Destination
	login  string
	onward []byte // the head as its server takes it; nil for a tunnel
}

// readRequest makes a plain request the connection's last, since the next could be for another host.
func readRequest(r *bufio.Reader) (req request, err error) {
	line, _ := r.ReadString('\n') // a line that is cut short fails below
	words := strings.Fields(line)
	if len(words) != 3 {
		return req, errors.New("this is an HTTP proxy, and that is not an HTTP request")
	}
	method, target, tunnel := words[0], words[1], words[0] == "CONNECT"
	if tunnel {
		target = "http://" + target
	}
	u, err := url.Parse(target)
	if err != nil || u.Scheme != "http" || u.Hostname() == "" {
		return req, fmt.Errorf("%.200q is neither an http URL nor, after CONNECT, a host and port", words[1])
	}
	req.to.Host = u.Hostname()
	req.to.Port, _ = strconv.Atoi(cmp.Or(u.Port(), "80")) // the keeper checks its range

	onward := bytes.NewBufferString(method + " " + u.RequestURI() + " " + words[2] + "\r\n")
	connection := "close"
	for {
		line, err := r.ReadString('\n')
		if err != nil {
			return req, fmt.Errorf("the request's head is cut short, or over %d KiB", maxHead>>10)
		}
		name, value, _ := strings.Cut(line, ":")
		switch strings.ToLower(name) {
		case "\r\n", "\n":
			if !tunnel {
				req.onward = append(onward.Bytes(), "Connection: "+connection+"\r\n\r\n"...)
			}
			return req, nil
		case "proxy-authorization":
			_, req.login, _ = strings.Cut(strings.TrimSpace(value), " ")
		case "connection", "proxy-connection":
		case "upgrade":
			connection = "upgrade, close"
			fallthrough
		default:
			onward.WriteString(line)
		}
	}
}
