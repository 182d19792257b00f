// Package portfwd listens on the host's loopback, in both families, and hands
// each connection to a function that carries it onward. Start from Listen.
package portfwd

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"

	"sandbox-mcp/internal/accept"
)

// MaxConnections bounds those open at once on a forward; more wait their turn.
const MaxConnections = 2048

// Forward is one port of the host.
type Forward struct {
	Port int

	listeners []*net.TCPListener

	mu     sync.Mutex
	open   map[*net.TCPConn]struct{} // nil once closed
	served int
}

// Listen takes port, or a free one if it is zero. carry is called in a
// goroutine of its own for each connection, which is closed when it returns.
func Listen(port int, carry func(*net.TCPConn)) (*Forward, error) {
	listeners, err := listenBoth(port)
	for tries := 0; port == 0 && errors.Is(err, syscall.EADDRINUSE) && tries < 20; tries++ {
		listeners, err = listenBoth(port) // the port was free in one family only
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("host port %d is in use; choose another, or leave host_port out", port)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("host port %d needs root; choose one above 1023, or leave host_port out", port)
	case err != nil:
		return nil, err
	}
	f := &Forward{Port: listeners[0].Addr().(*net.TCPAddr).Port, listeners: listeners, open: map[*net.TCPConn]struct{}{}}
	serve := accept.AtMost(MaxConnections, func(c *net.TCPConn) {
		defer c.Close()
		if f.track(c) {
			defer f.untrack(c)
			carry(c)
		}
	})
	for _, l := range listeners {
		go accept.Each(l.AcceptTCP, serve)
	}
	return f, nil
}

func listenBoth(port int) ([]*net.TCPListener, error) {
	v4, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return nil, err
	}
	v6, err := net.ListenTCP("tcp6", &net.TCPAddr{IP: net.IPv6loopback, Port: v4.Addr().(*net.TCPAddr).Port})
	if errors.Is(err, syscall.EADDRINUSE) { // "localhost" would lead to another program
		v4.Close()
		return nil, err
	}
	if err == nil {
		return []*net.TCPListener{v4, v6}, nil
	}
	return []*net.TCPListener{v4}, nil // the host has no IPv6
}

func (f *Forward) track(c *net.TCPConn) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open != nil {
		f.open[c] = struct{}{}
		f.served++
	}
	return f.open != nil
}

func (f *Forward) untrack(c *net.TCPConn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.open, c)
}

// Close frees the port, cuts the open connections, and returns how many it has ever taken.
func (f *Forward) Close() (served int) {
	for _, l := range f.listeners {
		l.Close()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for c := range f.open {
		c.Close()
	}
	f.open = nil
	return f.served
}
