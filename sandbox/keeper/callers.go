package keeper

import (
	"context"
	"net"
	"sync"
	"time"

	"sandbox-mcp/internal/accept"
	"sandbox-mcp/internal/wire"
)

// serveCallers answers the listener's connections. finish stops reading them, and waits a moment for the
// answers to all that was read: a request that is left unread is sent again, but an unanswered one cannot be.
func serveCallers(listener net.Listener, routes *wire.Mux) (finish func()) {
	ending, end := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		accept.Each(listener.Accept, func(c net.Conn) {
			serving.Go(func() {
				defer context.AfterFunc(ending, func() { _ = c.SetReadDeadline(time.Now()) })() // fails once it is closed
				routes.Serve(context.Background(), c)
			})
		})
	})
	return func() {
		listener.Close()
		end()
		answered, done := context.WithTimeout(context.Background(), time.Second)
		go func() {
			defer done()
			serving.Wait()
		}()
		<-answered.Done()
	}
}
