package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"sandbox-mcp/internal/notes"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	echo Op[string, string]    = "echo"
	pour StreamOp[None, int64] = "pour"
)

// clientOf returns a client each of whose connections is answered by peer.
func clientOf(t *testing.T, peer func(net.Conn)) *Client {
	c := NewClient(func(context.Context) (io.ReadWriteCloser, error) {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			peer(theirs)
		}()
		return ours, nil
	})
	t.Cleanup(c.Close)
	return c
}

func serving(t *testing.T, h func(context.Context, string) (string, error)) *Client {
	m := NewMux()
	echo.Handle(m, h)
	return clientOf(t, func(c net.Conn) { m.Serve(context.Background(), c) })
}

// answering is a peer that reads a request, writes raw and hangs up.
func answering(raw []byte) func(net.Conn) {
	return func(c net.Conn) {
		if _, _, err := newConn(c).read(); err == nil {
			_, _ = c.Write(raw) // the client may hang up first
		}
	}
}

func TestCancellingACallCancelsItsHandler(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	c := serving(t, func(ctx context.Context, _ string) (string, error) {
		defer close(ended)
		cancel()
		<-ctx.Done()
		return "late", nil
	})
	if got, err := echo.Call(ctx, c, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("got %q, %v", got, err)
	}
	<-ended
}

func TestAFailedCallKeepsItsNotesAndTheNextWorks(t *testing.T) {
	c := serving(t, func(ctx context.Context, text string) (string, error) {
		if notes.Addf(ctx, "saw %s", text); text == "bad" {
			panic("broken")
		}
		return text, nil
	})
	ctx, list := notes.Collect(t.Context())
	if _, err := echo.Call(ctx, c, "bad"); err == nil || !strings.Contains(err.Error(), "broken") {
		t.Errorf("a panic gave %v", err)
	}
	if _, err := c.Call(ctx, string(echo), make([]byte, MaxFrame)); err == nil || !strings.Contains(err.Error(), "send it in parts") {
		t.Errorf("an oversized request gave %v", err)
	}
	if got, err := echo.Call(ctx, c, "good"); got != "good" {
		t.Errorf("the next call gave %q, %v", got, err)
	}
	if got := list.Take(); !slices.Equal(got, []string{"saw bad", "saw good"}) {
		t.Errorf("the notes are %q", got)
	}
}

func TestOnlyAnUnreadRequestIsUndelivered(t *testing.T) {
	for name, c := range map[string]struct {
		peer func(net.Conn)
		want error
		says string
	}{
		"hangs up unread":   {func(net.Conn) {}, ErrUndelivered, ""},
		"asks for a retry":  {answering(appendFrame(nil, kindRetry, nil)), ErrUndelivered, ""},
		"hangs up after":    {answering(nil), ErrLost, ""},
		"cuts the reply":    {answering(appendHeader(nil, kindReply, 10)), ErrLost, ""},
		"sends a wrong one": {answering(appendFrame(nil, kindData, nil)), ErrLost, "unexpected frame"},
		"sends a huge one":  {answering(appendHeader(nil, kindReply, MaxFrame+1)), ErrLost, "over the limit"},
	} {
		_, err := echo.Call(t.Context(), clientOf(t, c.peer), "")
		if !errors.Is(err, c.want) || errors.Is(err, ErrLost) == errors.Is(err, ErrUndelivered) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("a peer that %s gave %v, want %v", name, err, c.want)
		}
	}
}

func TestAStreamCutShortIsAnError(t *testing.T) {
	accepted := appendFrame(nil, kindReply, nil)
	whole := slices.Concat(accepted, appendFrame(nil, kindData, []byte("one")), appendFrame(nil, kindData, []byte("two")), appendFrame(nil, kindEnd, nil))
	for cut := len(accepted); cut <= len(whole); cut++ {
		s, err := pour.Open(t.Context(), clientOf(t, answering(whole[:cut])), None{})
		if err != nil {
			t.Fatal(err)
		}
		var got strings.Builder
		_, err = s.WriteTo(&got)
		if cut < len(whole) && !errors.Is(err, ErrLost) || cut == len(whole) && (err != nil || got.String() != "onetwo") {
			t.Errorf("%d of %d bytes gave %q, %v", cut, len(whole), got.String(), err)
		}
		s.Close()
	}
}
