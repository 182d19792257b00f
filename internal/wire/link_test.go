package wire

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

// linkTo returns the host's end of a link to a guest that prints noise, then serves m.
func linkTo(t *testing.T, noise string, m *Mux) (*Link, error) {
	host, guest := net.Pipe()
	t.Cleanup(func() { host.Close() })
	go func() {
		_, _ = io.WriteString(guest, noise) // the greeting meets the same failure
		if link, err := GuestLink(guest); err == nil {
			link.Serve(context.Background(), m, 0)
		}
	}()
	return HostLink(t.Context(), host)
}

// mirror serves pour by sending back what it gets, and returning how much that was.
func mirror() *Mux {
	m := NewMux()
	pour.Handle(m, func(_ context.Context, _ None, s *Stream) (int64, error) {
		if err := s.Accept(); err != nil {
			return 0, err
		}
		return s.WriteTo(s)
	})
	return m
}

func checkMirrors(t *testing.T, link *Link, size int) {
	t.Helper()
	s, err := pour.Open(t.Context(), link, None{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	sent := make([]byte, size)
	rand.Read(sent)
	wrote := make(chan error, 1)
	go func() {
		_, err := s.ReadFrom(bytes.NewReader(sent))
		wrote <- errors.Join(err, s.CloseWrite())
	}()
	got, readErr := io.ReadAll(s)
	count, err := pour.Result(s)
	if err = errors.Join(err, readErr, <-wrote); err != nil || !bytes.Equal(got, sent) || count != int64(size) {
		t.Fatalf("sent %d bytes, the peer counted %d, and %d came back (same: %t): %v", size, count, len(got), bytes.Equal(got, sent), err)
	}
}

func TestTheGreetingIsFoundAfterNoise(t *testing.T) {
	link, err := linkTo(t, "firmware\r\n"+greeting[:9]+"\x00", mirror())
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{0, 1, chunkSize + 1, 3 * streamWindow} {
		checkMirrors(t, link, size)
	}
}

func TestEndlessNoiseIsRefused(t *testing.T) {
	if _, err := linkTo(t, strings.Repeat("x", maxGreetingNoise+1), mirror()); err == nil || !strings.Contains(err.Error(), "did not greet") {
		t.Errorf("got %v", err)
	}
}

func TestClosedStreamsLeaveNothingOnALiveLink(t *testing.T) {
	link, err := linkTo(t, "", mirror())
	if err != nil {
		t.Fatal(err)
	}
	checkMirrors(t, link, 1) // both ends are running
	before := goleak.IgnoreCurrent()
	for _, unread := range []int{0, 1, streamWindow + chunkSize} { // the last blocks the peer's write
		s, err := pour.Open(t.Context(), link, None{})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := s.Write(make([]byte, unread)); err != nil {
			t.Fatal(err)
		}
		s.Close()
	}
	checkMirrors(t, link, 1)
	goleak.VerifyNone(t, before)
}
