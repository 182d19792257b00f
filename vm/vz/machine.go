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
	Start() error
	// Dial connects to a vsock port of the guest, and fails while nothing listens.
	Dial(port uint32) (io.ReadWriteCloser, error)
	// PowerOff does nothing to a machine that is off.
	PowerOff()
	// Off is closed once the machine has stopped or failed.
	Off() <-chan struct{}
}

// buildHardware makes a machine whose console reads input and writes output.
type buildHardware func(b board.Board, input, output *os.File) (hardware, error)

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
}

func start(ctx context.Context, b board.Board, lock *os.File, build buildHardware) (vm.Machine, error) {
	m := &machine{volumes: b.Volumes(), stopped: make(chan struct{})}
	input, silence, err := os.Pipe() // never written, and never ended
	if err != nil {
		return nil, err
	}
	printed, output, err := os.Pipe()
	m.files = []*os.File{input, silence, printed, output}
	if err == nil {
		err = m.hold(lock)
	}
	if err == nil {
		m.hardware, err = build(b, input, output)
	}
	if err != nil {
		m.closeFiles()
		return nil, fmt.Errorf("configure the VM: %w", err)
	}
	go m.readConsole(printed)
	started := make(chan error, 1)
	go func() { started <- m.Start() }()
	select {
	case err = <-started:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		m.Stop()
		return nil, fmt.Errorf("start the VM: %w", err)
	}
	go func() {
		<-m.Off()
		m.Stop()
	}()
	return m, nil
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

// Connect makes the machine's one vsock connection, which ends when the machine does.
func (m *machine) Connect(ctx context.Context) (io.ReadWriteCloser, error) {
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
		return stream, nil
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
