package vz

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
)

// fakeHardware answers each Dial with what the test sends on dials.
type fakeHardware struct {
	vm.Pauser
	console  *os.File
	dials    chan net.Conn // nil refuses
	off      chan struct{}
	powerOff func()
	dialled  func()
}

func (h *fakeHardware) Start(string) error   { return nil }
func (h *fakeHardware) Save(string) error    { return errors.ErrUnsupported }
func (h *fakeHardware) PowerOff()            { h.powerOff() }
func (h *fakeHardware) Off() <-chan struct{} { return h.off }

func (h *fakeHardware) Dial(uint32) (io.ReadWriteCloser, error) {
	h.dialled()
	if c := <-h.dials; c != nil {
		return c, nil
	}
	return nil, errors.New("connection reset")
}

func startFake(t *testing.T, lock *os.File) (vm.Machine, *fakeHardware) {
	t.Helper()
	h := &fakeHardware{dials: make(chan net.Conn), off: make(chan struct{}), dialled: func() {}}
	h.powerOff = sync.OnceFunc(func() { close(h.off) })
	m, err := launch{lock: lock, build: func(_ board.Board, _ string, _, output *os.File) (hardware, error) {
		h.console = output
		return h, nil
	}}.start(t.Context(), "", "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Stop)
	return m, h
}

func wantEnd(t *testing.T, guest net.Conn) {
	t.Helper()
	if _, err := guest.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("want the connection closed, got %v", err)
	}
}

func TestConnectWaitsForTheAgentAndEndsWithTheMachine(t *testing.T) {
	m, h := startFake(t, nil)
	host, guest := net.Pipe()
	go func() {
		h.dials <- nil
		h.dials <- host
		_, _ = wire.ReadWake(guest) // Connect fails if this does
	}()
	if stream, err := m.Connect(t.Context()); err != nil || stream != host {
		t.Fatalf("got %v, %v", stream, err)
	}
	h.PowerOff()
	wantEnd(t, guest)
}

func TestALateConnectionIsClosed(t *testing.T) {
	m, h := startFake(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	h.dialled = cancel
	if _, err := m.Connect(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	host, guest := net.Pipe()
	h.dials <- host
	wantEnd(t, guest)
}

func TestAPanicStopsTheMachineAndIsQuoted(t *testing.T) {
	m, h := startFake(t, nil)
	defer close(h.dials)
	_, _ = fmt.Fprint(h.console, "agent: no disk\n[ 0.2] ---[ end Kernel panic - not syncing: Attempted to kill init! ]---\n")
	_, err := m.Connect(t.Context())
	if err == nil || !strings.Contains((&vm.Guest{Machine: m}).Explain(err).Error(), "agent: no disk") {
		t.Errorf("got %v with the console %q", err, m.Console())
	}
}

func TestTheMachineHoldsItsLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	lock, err := hostfs.TryLock(path)
	if err != nil {
		t.Fatal(err)
	}
	m, _ := startFake(t, lock)
	lock.Close()
	if !hostfs.Held(path) {
		t.Error("a running machine does not hold its lock")
	}
	if m.Stop(); hostfs.Held(path) {
		t.Error("a stopped machine still holds its lock")
	}
}
