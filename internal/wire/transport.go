package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"
	"syscall"
)

// transport joins yamux's small writes, each of which would wake the peer.
type transport struct {
	io.ReadWriteCloser
	closing    func() // called when the stream is about to end, perhaps again
	pending    []byte // headers that wait for their sequel
	bodyIsNext bool   // in what is written
	header     []byte // of the frame being read
	body       int    // bytes of it still to come
	writes     atomic.Int64
	reset      atomic.Bool // the peer died with bytes unread
}

func (t *transport) Close() error {
	t.closing()
	return t.ReadWriteCloser.Close()
}

func (t *transport) Read(p []byte) (int, error) {
	n, err := t.ReadWriteCloser.Read(p)
	if errors.Is(err, syscall.ECONNRESET) {
		t.reset.Store(true)
	}
	if t.sawPing(p[:n]) {
		n, err = 0, errors.New("the peer sent a ping")
	}
	if err != nil {
		t.closing()
	}
	return n, err
}

// Of yamux's frames.
const (
	yamuxHeader = 12
	yamuxData   = 0
	yamuxWindow = 1
	yamuxPing   = 2
	yamuxOpen   = 1 // a flag
)

// sawPing follows the frames in what was read. Neither end pings, and yamux
// would start a goroutine for each one that a hostile peer sent.
func (t *transport) sawPing(p []byte) bool {
	for len(p) > 0 {
		skipped := min(len(p), t.body)
		taken := min(len(p)-skipped, yamuxHeader-len(t.header))
		t.body, t.header, p = t.body-skipped, append(t.header, p[skipped:skipped+taken]...), p[skipped+taken:]
		if len(t.header) == yamuxHeader {
			if t.header[1] == yamuxPing {
				return true
			}
			if t.header[1] == yamuxData {
				t.body = int(binary.BigEndian.Uint32(t.header[8:]))
			}
			t.header = t.header[:0]
		}
	}
	return false
}

// hasSequel reports whether p is a header that yamux or its caller follows at
// once with more: a small body, or the request for which a stream is opened.
func hasSequel(p []byte) bool {
	const small = 16 << 10
	size := binary.BigEndian.Uint32(p[8:])
	return p[1] == yamuxData && size > 0 && size <= small || p[1] == yamuxWindow && binary.BigEndian.Uint16(p[2:]) == yamuxOpen
}

func (t *transport) Write(p []byte) (int, error) {
	isHeader := !t.bodyIsNext
	t.bodyIsNext = isHeader && p[1] == yamuxData && binary.BigEndian.Uint32(p[8:]) > 0
	if isHeader && hasSequel(p) {
		t.pending = append(t.pending, p...)
		return len(p), nil
	}
	whole := p
	if len(t.pending) > 0 {
		t.pending = append(t.pending, p...)
		whole, t.pending = t.pending, t.pending[:0]
	}
	t.writes.Add(1)
	if _, err := t.ReadWriteCloser.Write(whole); err != nil {
		t.closing()
		return 0, err
	}
	return len(p), nil
}
