package wire

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"time"
)

const (
	// Trust adds a certificate authority, as PEM, to those of SetupRequest.
	Trust Op[[]byte, None] = "trust"
	// Flush writes out a VM's disks.
	Flush Op[None, None] = "flush"
	// EmptyWorkspace deletes all that is in the workspace.
	EmptyWorkspace Op[None, None] = "empty-workspace"
	// GetShell reads what SetShell gives to a clone that is made of files.
	GetShell Op[None, ShellState] = "get-shell"
	// SetShell changes the variables, and the directory unless that is empty.
	SetShell Op[ShellState, None] = "set-shell"
)

// ShellState is the shell's directory, and its changes to the image's variables.
type ShellState struct {
	Dir []byte // as bytes, since it need not be UTF-8
	Variables
}

// WakePortName is the virtio-serial port on which a VM learns that it is a copy.
const WakePortName = "sandbox-mcp.wake"

// Wake is what the host tells a VM that was started from saved memory. On vsock
// it opens every connection, and the zero Wake asks the agent to hang up and go
// on listening, which is how its machine can be saved.
type Wake struct {
	Marker  [16]byte // starts the new link in both directions; what precedes it is left from the old one
	Entropy [32]byte
	Now     time.Time
}

// NewWake returns a message that no other machine gets.
func NewWake() Wake {
	w := Wake{Now: time.Now()}
	rand.Read(w.Marker[:])
	rand.Read(w.Entropy[:])
	return w
}

// Bytes is what ReadWake reads.
func (w Wake) Bytes() []byte {
	return binary.BigEndian.AppendUint64(append(w.Marker[:], w.Entropy[:]...), uint64(w.Now.UnixNano()))
}

// ReadWake waits for the next message.
func ReadWake(r io.Reader) (w Wake, err error) {
	var message [len(w.Marker) + len(w.Entropy) + 8]byte
	_, err = io.ReadFull(r, message[:])
	rest := message[copy(w.Marker[:], message[:]):]
	w.Now = time.Unix(0, int64(binary.BigEndian.Uint64(rest[copy(w.Entropy[:], rest):])))
	return w, err
}

// maxStale is more than a port's queues hold.
const maxStale = 16 << 20

// AlignGuest exchanges the marker with AlignHost. Each returns the rest of the stream.
func (w Wake) AlignGuest(raw io.ReadWriteCloser) (io.ReadWriteCloser, error) {
	if _, err := raw.Write(w.Marker[:]); err != nil {
		return nil, err
	}
	return w.skipStale(raw)
}

// AlignHost speaks second, since until the guest has spoken its old link may still be reading.
func (w Wake) AlignHost(raw io.ReadWriteCloser) (io.ReadWriteCloser, error) {
	rest, err := w.skipStale(raw)
	if err == nil {
		_, err = raw.Write(w.Marker[:])
	}
	return rest, err
}

func (w Wake) skipStale(raw io.ReadWriteCloser) (io.ReadWriteCloser, error) {
	r := bufio.NewReader(raw)
	for skipped := 0; skipped < maxStale; {
		if _, err := r.Peek(len(w.Marker)); err != nil {
			return nil, err
		}
		seen, _ := r.Peek(r.Buffered())
		if i := bytes.Index(seen, w.Marker[:]); i >= 0 {
			return struct {
				io.Reader
				io.WriteCloser
			}{io.MultiReader(bytes.NewReader(seen[i+len(w.Marker):]), raw), raw}, nil
		}
		n, _ := r.Discard(len(seen) - len(w.Marker) + 1)
		skipped += n
	}
	return nil, errors.New("the peer did not start a new link")
}

// Successor is a guest's stream that ends when its machine is woken as a copy.
type Successor interface {
	// Next returns the stream to the copy's keeper. It fails if the stream ended for another reason.
	Next() (io.ReadWriteCloser, error)
}
