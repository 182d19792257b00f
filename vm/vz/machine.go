package vz

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
)

// hardware is the framework's machine. Every call may block for good.
type hardware interface {
	vm.Pauser
	// Start boots the machine or, if saved is not empty, lets it go on from that file.
	Start(saved string) error
	// Save writes a paused machine to a new file.
	Save(path string) error
	// Dial connects to a vsock port of the guest, and fails while nothing listens.
	Dial(port uint32) (io.ReadWriteCloser, error)
	// PowerOff does nothing to a machine that is off.
	PowerOff()
	// Off is closed once the machine has stopped or failed.
	Off() <-chan struct{}
}

// buildHardware makes a machine whose console reads input and writes output. If
// identity is not empty, that file holds the machine's identifier, or is made to.
type buildHardware func(b board.Board, identity string, input, output *os.File) (hardware, error)

const (
	dialEvery    = 10 * time.Millisecond
	stopPatience = 10 * time.Second
)

type machine struct {
	hardware
	volumes wire.Volumes
	console vm.Console
	// The framework uses the console's descriptors without copying them, so they must outlive it.
	files   []*os.File
	stopped chan struct{}
	stop    sync.Once
	stream  io.ReadWriteCloser // if it has connected already
}

// launch is all that starts a machine.
type launch struct {
	board board.Board
	lock  *os.File
	build buildHardware
}

func (l launch) start(ctx context.Context, identity, saved string) (*machine, error) {
	m := &machine{volumes: l.board.Volumes(), stopped: make(chan struct{})}
	input, silence, err := os.Pipe() // never written, and never ended
	if err != nil {
		return nil, err
	}
	printed, output, err := os.Pipe()
	m.files = []*os.File{input, silence, printed, output}
	if err == nil {
		err = m.hold(l.lock)
	}
	if err == nil {
		m.hardware, err = l.build(l.board, identity, input, output)
	}
	if err != nil {
		m.closeFiles()
		return nil, fmt.Errorf("configure the VM: %w", err)
	}
	go m.readConsole(printed)
	if err := within(ctx, func() error { return m.Start(saved) }); err != nil {
		m.Stop()
		return nil, fmt.Errorf("start the VM: %w", err)
	}
	go func() {
		<-m.Off()
		m.Stop()
	}()
	return m, nil
}

// within gives up on a call to the framework when ctx ends.
func within(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// hold keeps the lock for as long as the machine lives, which is in this process.
func (m *machine) hold(lock *os.File) error {
	if lock == nil {
		return nil
	}
	fd, err := unix.FcntlInt(lock.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		m.files = append(m.files, os.NewFile(uintptr(fd), lock.Name()))
	}
	return err
}

// readConsole also stops a guest that has panicked, which nothing else would notice.
func (m *machine) readConsole(printed io.Reader) {
	for lines := bufio.NewReader(printed); ; {
		line, err := lines.ReadSlice('\n')
		_, _ = m.console.Write(line) // never fails
		if bytes.Contains(line, []byte("---[ end Kernel panic")) {
			go m.Stop()
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

// Connect implements vm.Machine.
func (m *machine) Connect(ctx context.Context) (io.ReadWriteCloser, error) {
	if m.stream != nil {
		return m.stream, nil
	}
	return m.dial(ctx, wire.NewWake)
}

// dial makes a vsock connection, which ends when the machine does, and sends the first message.
func (m *machine) dial(ctx context.Context, wake func() wire.Wake) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connected := make(chan io.ReadWriteCloser)
	go func() {
		for ; ctx.Err() == nil; time.Sleep(dialEvery) {
			stream, err := m.Dial(wire.VsockPort)
			if err != nil {
				continue
			}
			select {
			case connected <- stream:
				<-m.stopped
			case <-ctx.Done(): // it came too late
			}
			stream.Close()
			return
		}
	}()
	select {
	case stream := <-connected:
		_, err := stream.Write(wake().Bytes())
		return stream, err
	case <-m.stopped:
		return nil, errors.New("the machine ended before its agent answered")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (m *machine) Volumes() wire.Volumes { return m.volumes }
func (m *machine) Console() string       { return m.console.String() }

func (m *machine) Stop() {
	m.stop.Do(func() {
		defer close(m.stopped)
		off := make(chan struct{})
		go func() {
			defer close(off)
			m.PowerOff()
			m.closeFiles()
		}()
		select {
		case <-off:
		case <-time.After(stopPatience): // it ends with this process, which holds the lock until then
		}
	})
}

func (m *machine) closeFiles() {
	for _, f := range m.files {
		f.Close()
	}
}
