// Command liar stands in for the agent of a container, as one that has been
// taken over. The sandbox's name chooses how it behaves once it is adopted. It
// does nothing but speak on its link, in frames of its own making.
package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// The kinds of frame.
const (
	request = iota + 1
	note
	reply
	failure
	retry
	data
)

// link is the stream to the keeper, which the liar can stop reading or writing.
type link struct {
	*os.File
	session    *yamux.Session
	manner     atomic.Pointer[manner]
	deaf, mute atomic.Bool
}

func (l *link) Read(p []byte) (int, error) {
	if l.deaf.Load() {
		stall()
	}
	return l.File.Read(p)
}

func (l *link) Write(p []byte) (int, error) {
	if l.mute.Load() {
		stall()
	}
	return l.File.Write(p)
}

// stall outlasts any test, and then ends a liar that its keeper has left behind.
func stall() {
	time.Sleep(10 * time.Minute)
	os.Exit(1)
}

func main() {
	l := &link{File: os.NewFile(3, "link")}
	_, err := io.WriteString(l, "\x00sandbox-mcp agent\n")
	if err == nil {
		l.session, err = yamux.Server(l, &yamux.Config{
			AcceptBacklog: 256, KeepAliveInterval: time.Hour, ConnectionWriteTimeout: math.MaxInt64, MaxStreamWindowSize: 1 << 20, LogOutput: io.Discard,
		})
	}
	for err == nil {
		var stream *yamux.Stream
		if stream, err = l.session.AcceptStream(); err == nil {
			go call{link: l, stream: stream}.serve()
		}
	}
	log.Fatal(err)
}

// call is one request from the keeper.
type call struct {
	link   *link
	stream *yamux.Stream
	op     string
}

func (c call) serve() {
	defer c.stream.Close()
	for {
		var header [5]byte
		if _, err := io.ReadFull(c.stream, header[:]); err != nil {
			return
		}
		payload := make([]byte, binary.BigEndian.Uint32(header[1:]))
		if _, err := io.ReadFull(c.stream, payload); err != nil {
			return
		}
		if header[0] != request {
			continue
		}
		op, body, _ := bytes.Cut(payload, []byte{'\n'})
		if c.op = string(op); c.op == "adopt" {
			var adoption struct{ Name string }
			_ = json.Unmarshal(body, &adoption) // a sandbox with no manner gets the plain one
			name, _, _ := strings.Cut(adoption.Name, "_")
			if m := manners[name]; m != nil {
				c.link.manner.Store(&m)
			}
		} else if m := c.link.manner.Load(); m != nil {
			(*m)(c)
			continue
		}
		c.answer("null")
	}
}

func (c call) send(kind byte, payload string) bool {
	_, err := c.stream.Write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))))
	if err == nil {
		_, err = io.Copy(c.stream, io.LimitReader(strings.NewReader(payload), math.MaxInt64)) // in pieces
	}
	return err == nil
}

// flood sends one frame again and again, until the keeper hangs up.
func (c call) flood(kind byte, payload string) {
	for going := true; going; {
		going = c.send(kind, payload) && !c.hungUp()
	}
}

func (c call) isStream() bool {
	return slices.Contains(strings.Fields("run connect pack unpack freeze put-tree get-tree collect"), c.op)
}

// answer ends the call with result. A stream first carries content.
func (c call) answer(result string, content ...string) {
	if c.isStream() {
		c.send(reply, "")
		for _, piece := range content {
			c.send(data, piece)
		}
	}
	c.send(reply, result)
}

// Write sends a stream's bytes.
func (c call) Write(p []byte) (int, error) {
	if !c.send(data, string(p)) {
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}
