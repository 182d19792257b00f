// Package wire is the protocol between server, keeper and agent: typed calls
// and byte streams in length-prefixed frames. Start from Op and StreamOp;
// agent.go lists what an agent answers. A connection carries one call at a
// time, and closing it cancels that call. Every length read is bounded,
// because the other end may be a hostile guest.
package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"
)

// Protocol changes whenever a server and a keeper of different releases would
// misunderstand each other.
const Protocol = 2

// MaxFrame bounds a frame, and so a request or a reply.
const MaxFrame = 48 << 20

const headerSize = 5 // kind, then length

type kind byte

const (
	kindRequest kind = iota + 1 // operation, newline, message
	kindNote                    // advice; precedes a reply or an error
	kindReply                   // a message
	kindError                   // text
	kindRetry                   // the request had no effect and may be sent again
	kindData                    // a stream's bytes
	kindStderr                  // a stream's second channel
	kindEnd                     // no more bytes in this direction
)

// conn frames a connection. One goroutine reads; any may write.
type conn struct {
	io.Closer
	r       *bufio.Reader
	limit   int  // of a frame that is read whole
	toGuest bool // it carries the host's calls to an agent

	mu sync.Mutex
	w  io.Writer
}

func newConn(c io.ReadWriteCloser) *conn {
	return &conn{Closer: c, r: bufio.NewReaderSize(c, 8<<10), w: c, limit: MaxFrame}
}

func appendHeader(b []byte, k kind, size int) []byte {
	return binary.BigEndian.AppendUint32(append(b, byte(k)), uint32(size))
}

func appendFrame(b []byte, k kind, payload []byte) []byte {
	return append(appendHeader(b, k, len(payload)), payload...)
}

// write sends whole frames.
func (c *conn) write(frames []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.w.Write(frames)
	return err
}

func (c *conn) readHeader() (kind, int, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(c.r, header[:]); err != nil {
		return 0, 0, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > MaxFrame {
		return 0, 0, fmt.Errorf("frame of %d bytes is over the limit of %d", size, MaxFrame)
	}
	return kind(header[0]), int(size), nil
}

// readPayload allocates as bytes arrive, not as the header claims.
func (c *conn) readPayload(size int) ([]byte, error) {
	if size > c.limit {
		return nil, fmt.Errorf("frame of %d bytes is over the limit of %d", size, c.limit)
	}
	payload := make([]byte, min(size, 1<<20))
	for filled := 0; ; {
		if _, err := io.ReadFull(c.r, payload[filled:]); err != nil {
			return nil, err
		}
		if filled = len(payload); filled == size {
			return payload, nil
		}
		payload = slices.Grow(payload, min(size-filled, 3*filled))[:min(size, 4*filled)]
	}
}

func (c *conn) read() (kind, []byte, error) {
	k, size, err := c.readHeader()
	if err != nil {
		return 0, nil, err
	}
	payload, err := c.readPayload(size)
	return k, payload, err
}
