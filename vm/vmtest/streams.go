package vmtest

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
)

func (g Guest) run(t *testing.T, script string) *wire.Stream {
	t.Helper()
	stream, err := wire.Run.Open(t.Context(), g, wire.RunRequest{Command: wire.Command{Script: script}})
	testkit.Check(t, err)
	t.Cleanup(func() { stream.Close() })
	return stream
}

// testRun sends the input only after it has read output, so neither can have been held back.
func testRun(t *testing.T, g Guest) {
	stream := g.run(t, `echo question; read answer; echo "$answer" >&2; exit 7`)
	var stderr strings.Builder
	stream.Stderr = &stderr
	line, err := bufio.NewReader(stream).ReadString('\n')
	testkit.Check(t, err)
	equal(t, "stdout", line, "question\n")
	_, err = io.WriteString(stream, "answer\n")
	testkit.Check(t, err)
	status, err := wire.Run.Result(stream)
	testkit.Check(t, err)
	equal(t, "stderr", stderr.String(), "answer\n")
	equal(t, "status", status, 7)
}

// testBulk keeps both directions full at once, with many times any buffer on the way.
func testBulk(t *testing.T, g Guest) { checkEcho(t, g.run(t, "cat"), 16<<20) }

// testConnect reaches a server that answers only after the end of its input.
func testConnect(t *testing.T, g Guest, helper string, port int) {
	if stream, err := wire.Connect.Open(t.Context(), g, port); err == nil {
		stream.Close()
		t.Error("connected to a port that nothing listens on")
	}
	g.startJob(t, "server", fmt.Sprint(helper, " echo ", port), "listening")
	equal(t, "listening", call(t, g, wire.Listening, port), true)
	stream, err := wire.Connect.Open(t.Context(), g, port)
	testkit.Check(t, err)
	defer stream.Close()
	checkEcho(t, stream, 2<<20)
	call(t, g, wire.Logs, wire.LogsRequest{Name: "server", Wait: testkit.Patience, MaxOutput: maxOutput})
}

// checkEcho sends random bytes and their end, and wants them back.
func checkEcho(t *testing.T, stream *wire.Stream, size int64) {
	t.Helper()
	sent, received, done := sha256.New(), sha256.New(), make(chan error, 1)
	go func() {
		_, err := stream.ReadFrom(io.TeeReader(io.LimitReader(rand.Reader, size), sent))
		done <- errors.Join(err, stream.CloseWrite())
	}()
	n, err := stream.WriteTo(received)
	testkit.Check(t, errors.Join(err, <-done))
	equal(t, "bytes received", n, size)
	equal(t, "digest", received.Sum(nil), sent.Sum(nil))
}
