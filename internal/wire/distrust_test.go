package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"sandbox-mcp/internal/notes"
)

// recorded is a peer that has already said all that it will, and ignores what it is told.
type recorded struct{ io.Reader }

func (recorded) Write(p []byte) (int, error) { return len(p), nil }
func (recorded) Close() error                { return nil }

func guestSaying(frames ...[]byte) *Client {
	c := NewClient(func(context.Context) (io.ReadWriteCloser, error) {
		return recorded{bytes.NewReader(bytes.Join(frames, nil))}, nil
	})
	c.toGuest = true
	return c
}

func frame(k kind, payload string) []byte { return appendFrame(nil, k, []byte(payload)) }

func TestAGuestsAnswerIsBounded(t *testing.T) {
	const asked = 1000
	padded := func(size int) []byte { return frame(kindReply, "{}"+strings.Repeat(" ", size-2)) }
	noted := func(count int) []byte { return append(bytes.Repeat(frame(kindNote, "n"), count), padded(2)...) }
	values := func(count int) []byte { return frame(kindReply, `{"x":[`+strings.Repeat("0,", count-1)+"0]}") }
	for name, c := range map[string]struct{ within, past []byte }{
		"bytes":  {padded(maxReply + 2*asked), padded(maxReply + 2*asked + 1)},
		"notes":  {noted(maxNotes), noted(maxNotes + 1)},
		"values": {values(maxValues), values(maxValues + 1)},
		"commas": {frame(kindReply, `{"Cwd":"\"`+strings.Repeat(",", 2*maxValues)+`"}`), frame(kindReply, `{"Cwd":"\\","x":[`+strings.Repeat("0,", maxValues)+"0]}")},
		"retry":  {padded(2), frame(kindRetry, "")},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := Exec.Call(t.Context(), guestSaying(c.within), ExecRequest{MaxOutput: asked}); err != nil {
				t.Errorf("at the limit: %v", err)
			}
			_, err := Exec.Call(t.Context(), guestSaying(c.past), ExecRequest{MaxOutput: asked})
			if err == nil || errors.Is(err, ErrUndelivered) || errors.Is(err, ErrLost) {
				t.Errorf("past the limit: %v", err)
			}
		})
	}
}

func TestAStreamsHandlerEndsWithACallerThatGaveUp(t *testing.T) {
	m, ended := NewMux(), make(chan struct{})
	ctx, giveUp := context.WithCancel(t.Context())
	pour.Handle(m, func(ctx context.Context, _ None, _ *Stream) (int64, error) {
		giveUp()
		<-ctx.Done()
		close(ended)
		return 0, nil
	})
	link, err := linkTo(t, "", m)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := pour.Open(ctx, link, None{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-ended
}

func TestACallEndsWithItsContextThoughTheGuestReadsNothing(t *testing.T) {
	host, guest := net.Pipe()
	go func() {
		_, _ = io.WriteString(guest, greeting)
		_, _ = io.ReadFull(guest, make([]byte, yamuxHeader)) // the stream's opening, and not the request
	}()
	link, err := HostLink(t.Context(), host)
	if err != nil {
		t.Fatal(err)
	}
	defer link.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := echo.Call(ctx, link, "anyone?"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestALinkWithManyWaitingStreamsEnds(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // as in a keeper
	link, err := linkTo(t, "", mirror())
	if err != nil {
		t.Fatal(err)
	}
	var readers sync.WaitGroup
	for range MaxConnections {
		s, err := pour.Open(t.Context(), link, None{})
		if err != nil {
			t.Fatal(err)
		}
		readers.Go(func() {
			if _, err := s.Wait(); !errors.Is(err, ErrLost) {
				t.Errorf("got %v", err)
			}
		})
	}
	link.Close()
	readers.Wait()
}

func FuzzAnswers(f *testing.F) {
	f.Add(append(frame(kindNote, "n"), frame(kindReply, `{"Stdout":{"Head":"YQ==","Omitted":-1},"Set":{"a":"Yg=="}}`)...))
	f.Add(bytes.Join([][]byte{frame(kindReply, ""), frame(kindData, "a"), frame(kindStderr, "b"), frame(kindEnd, ""), frame(kindReply, "{}")}, nil))
	f.Add(frame(kindError, "\xff"))
	f.Add(frame(kindRetry, ""))
	f.Fuzz(func(t *testing.T, said []byte) {
		ctx, _ := notes.Collect(t.Context())
		res, callErr := Exec.Call(ctx, guestSaying(said), ExecRequest{})
		if text, _ := res.Stdout.Text(100); len(text) > 1000 {
			t.Errorf("output of %d bytes", len(text))
		}
		_, streamErr := Pack.Receive(ctx, guestSaying(said), PackRequest{}, func(r io.Reader) error {
			n, err := io.Copy(io.Discard, r)
			if n > int64(len(said)) {
				t.Errorf("%d bytes became %d", len(said), n)
			}
			return err
		})
		for _, err := range []error{callErr, streamErr} {
			if errors.Is(err, ErrUndelivered) || err != nil && len(err.Error()) > maxErrorLength {
				t.Errorf("%.100v", err)
			}
		}
	})
}

func yamuxFrame(kind, flags byte, id uint32, body []byte) []byte {
	header := binary.BigEndian.AppendUint32([]byte{0, kind, 0, flags}, id)
	return append(binary.BigEndian.AppendUint32(header, uint32(len(body))), body...)
}

// FuzzLink gives a keeper's end of a link anything at all. It must end with its input; TestMain finds what it leaves.
func FuzzLink(f *testing.F) {
	const syn, fin = 1, 4
	f.Add(yamuxFrame(yamuxData, syn, 2, frame(kindRequest, "resolve\n\"a\"")))
	f.Add(append(yamuxFrame(yamuxData, syn, 2, append(frame(kindRequest, "dial\n{}"), frame(kindData, "a")...)), yamuxFrame(yamuxData, fin, 2, nil)...))
	f.Add(yamuxFrame(yamuxPing, syn, 0, nil))
	m := NewMux()
	m.MaxRequest = 4096
	Resolve.Handle(m, func(context.Context, string) (bool, error) { return true, nil })
	Dial.Handle(m, func(_ context.Context, _ Destination, s *Stream) (None, error) {
		_, err := io.Copy(io.Discard, s)
		return None{}, err
	})
	f.Fuzz(func(t *testing.T, said []byte) {
		m.Serve(t.Context(), recorded{bytes.NewReader(said[min(len(said), yamuxHeader):])})
		link, err := HostLink(t.Context(), recorded{io.MultiReader(strings.NewReader(greeting), bytes.NewReader(said))})
		if err != nil {
			t.Fatal(err)
		}
		link.Serve(t.Context(), m, 4)
		<-link.Done()
	})
}
