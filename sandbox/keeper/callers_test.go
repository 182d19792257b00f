package keeper

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
)

func TestAnEndingKeeperAnswersWhatItReadAndReadsNoMore(t *testing.T) {
	const slow wire.Op[wire.None, string] = "slow"
	socket := filepath.Join(t.TempDir(), "socket")
	listener, err := hostfs.Listen(socket)
	if err != nil {
		t.Fatal(err)
	}
	routes, read := wire.NewMux(), make(chan struct{})
	slow.Handle(routes, func(ctx context.Context, _ wire.None) (string, error) {
		close(read)
		time.Sleep(50 * time.Millisecond)
		return "answer", ctx.Err()
	})
	finish, finished := serveCallers(listener, routes), make(chan struct{})
	go func() {
		defer close(finished)
		<-read
		finish()
	}()
	c, err := hostfs.Dial(socket)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if got, err := slow.Call(t.Context(), wire.Over(c), wire.None{}); got != "answer" {
		t.Errorf("the call that was read got %q, %v", got, err)
	}
	<-finished
	if _, err := slow.Call(t.Context(), wire.Over(c), wire.None{}); !errors.Is(err, wire.ErrUndelivered) {
		t.Errorf("the next call got %v", err)
	}
}
