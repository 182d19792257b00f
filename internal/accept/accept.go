// Package accept is the loop that serves a listener, on the host and in the agent. Start from Each.
package accept

import (
	"errors"
	"net"
	"time"
)

// Each hands every connection from next to handle, one at a time, until the
// listener is closed. It waits out any other failure, such as a lack of descriptors.
func Each[Conn any](next func() (Conn, error), handle func(Conn)) {
	for {
		switch c, err := next(); {
		case err == nil:
			handle(c)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// AtMost returns a function that starts handle in a goroutine, and first waits while limit of those are running.
func AtMost[Conn any](limit int, handle func(Conn)) func(Conn) {
	slots := make(chan struct{}, limit)
	return func(c Conn) {
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			handle(c)
		}()
	}
}
