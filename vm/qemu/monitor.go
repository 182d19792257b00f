//go:build linux

package qemu

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
)

// monitor speaks QMP, QEMU's control protocol. Its calls end when QEMU does.
type monitor struct {
	file    *os.File
	replies chan message  // closed when QEMU has gone
	resumed chan struct{} // closed when the processors first start after a restore, or QEMU has gone

	mu    sync.Mutex // held during a command
	ready bool
}

type command struct {
	Execute   string    `json:"execute"`
	Arguments arguments `json:"arguments"`
}

// arguments has those of every command that is used.
type arguments struct {
	Filename    string `json:"filename,omitempty"`
	Live        *bool  `json:"live,omitempty"`
	CommandLine string `json:"command-line,omitempty"`
}

type message struct {
	Return json.RawMessage
	Error  *struct{ Desc string }
	Event  string
}

var errEnded = errors.New("QEMU has ended")

func newMonitor(file *os.File) *monitor {
	m := &monitor{file: file, replies: make(chan message, 1), resumed: make(chan struct{})}
	go m.read()
	return m
}

// read also drains the events, which QEMU would otherwise queue without bound.
func (m *monitor) read() {
	resumed := sync.OnceFunc(func() { close(m.resumed) })
	defer resumed()
	defer close(m.replies)
	for decoder := json.NewDecoder(m.file); ; {
		var got message
		switch {
		case decoder.Decode(&got) != nil:
			return
		case got.Event == "RESUME":
			resumed()
		case got.Return != nil || got.Error != nil:
			m.replies <- got
		}
	}
}

// open waits until QEMU has made its machine and takes commands.
func (m *monitor) open() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ready {
		return nil
	}
	_, err := m.exchange(command{Execute: "qmp_capabilities"})
	m.ready = err == nil
	return err
}

func (m *monitor) run(name string, args arguments) (json.RawMessage, error) {
	if err := m.open(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.exchange(command{name, args})
}

func (m *monitor) exchange(c command) (json.RawMessage, error) {
	if json.NewEncoder(m.file).Encode(c) != nil {
		return nil, errEnded
	}
	reply, ok := <-m.replies
	if !ok {
		return nil, errEnded
	}
	if reply.Error != nil {
		return nil, fmt.Errorf("QEMU's %s: %s", c.Execute, reply.Error.Desc)
	}
	return reply.Return, nil
}
