//go:build linux

package boot

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"sandbox-mcp/internal/wire"
)

// serial is the ports of a QEMU machine, which may be saved and go on in copies.
// A port opens once, and these stay open, so no command can have them.
type serial struct {
	link, wake *os.File
	random     *os.File
	woken      chan wire.Wake
	current    atomic.Pointer[tenure]
}

func connectSerial() (io.ReadWriteCloser, error) {
	s := &serial{woken: make(chan wire.Wake, 1)}
	var linkErr, wakeErr, randomErr error
	s.link, linkErr = openPort(wire.PortName)
	s.wake, wakeErr = openPort(wire.WakePortName)
	s.random, randomErr = openRandom()
	if err := errors.Join(linkErr, wakeErr, randomErr); err != nil {
		return nil, err
	}
	first := s.newTenure()
	go s.awaitWakes()
	return first, nil
}

func openPort(name string) (*os.File, error) {
	device, err := findDevice("/sys/class/virtio-ports/*/name", name)
	if err != nil {
		return nil, err
	}
	return os.OpenFile(device, os.O_RDWR, 0)
}

// awaitWakes makes each copy differ from its source, and only then ends the
// source's link, which is what lets frozen processes go on.
func (s *serial) awaitWakes() {
	for {
		wake, err := wire.ReadWake(s.wake)
		if errors.Is(err, io.EOF) { // the port does not know yet that the host is there
			time.Sleep(time.Millisecond)
			continue
		}
		if err == nil {
			err = diverge(s.random, wake)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "agent: wake:", err)
			os.Exit(1)
		}
		s.woken <- wake
		s.current.Load().Close()
	}
}

// tenure is one keeper's use of the link's port.
type tenure struct {
	serial *serial
	stream io.ReadWriter
	close  sync.Once

	mu     sync.RWMutex // shared by reads and writes
	closed bool
}

func (s *serial) newTenure() *tenure {
	t := &tenure{serial: s, stream: s.link}
	s.current.Store(t)
	return t
}

func (t *tenure) Read(p []byte) (int, error)  { return t.use(t.stream.Read, p) }
func (t *tenure) Write(p []byte) (int, error) { return t.use(t.stream.Write, p) }

func (t *tenure) use(transfer func([]byte) (int, error), p []byte) (int, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.closed {
		return 0, os.ErrClosed
	}
	return transfer(p)
}

// Close waits until nothing of this tenure uses the port, and leaves the port open.
func (t *tenure) Close() error {
	t.close.Do(func() {
		_ = t.serial.link.SetDeadline(time.Unix(1, 0)) // a port can be polled, so it takes one
		t.mu.Lock()
		defer t.mu.Unlock()
		t.closed = true
		_ = t.serial.link.SetDeadline(time.Time{})
	})
	return nil
}

// Next implements wire.Successor.
func (t *tenure) Next() (io.ReadWriteCloser, error) {
	t.Close()
	select {
	case wake := <-t.serial.woken:
		aligned, err := wake.AlignGuest(t.serial.link)
		next := t.serial.newTenure()
		next.stream = aligned
		return next, err
	default:
		return nil, errors.New("the host has hung up")
	}
}
