//go:build linux

package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// machine is a running QEMU. It implements vm.Saver.
type machine struct {
	*vm.Process
	model model
	size  int64 // of its memory
	base  *base // nil if its memory is anonymous

	monitor *monitor
	wake    *os.File
	// revive, if set, loads the saved state. Connect calls it.
	revive func() error
	// saving is shared by saves. It holds back the link's bytes, which QEMU would put in the memory of a paused guest.
	saving sync.RWMutex
}

// launch starts QEMU. To restore, devices is where it reads their state.
func (m *machine) launch(program string, args []string, lock *os.File, volumes wire.Volumes, devices *os.File) error {
	control, theirControl, controlErr := vm.SocketPair()
	defer theirControl.Close()
	wake, theirWake, wakeErr := vm.SocketPair()
	defer theirWake.Close()
	cmd := exec.Command(program, append(args, memoryArguments(m.size, m.base != nil)...)...)
	cmd.Env, cmd.Dir, cmd.ExtraFiles = []string{}, "/", []*os.File{theirControl, theirWake, devices}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	start := func() (*vm.Process, error) { return vm.StartProcess(cmd, lock, volumes) }
	err := errors.Join(controlErr, wakeErr)
	if err == nil && m.base != nil {
		cmd.ExtraFiles = append(cmd.ExtraFiles, m.base.file)
		m.Process, err = startGuarded(m.base.file, start)
	} else if err == nil {
		m.Process, err = start()
	}
	if err != nil {
		control.Close()
		wake.Close()
		return fmt.Errorf("start QEMU: %w", err)
	}
	m.monitor, m.wake = newMonitor(control), wake
	go func() {
		<-m.Ended()
		control.Close()
		wake.Close()
	}()
	return nil
}

// Connect implements vm.Machine.
func (m *machine) Connect(ctx context.Context) (io.ReadWriteCloser, error) {
	stream, err := m.Process.Connect(ctx)
	if err == nil && m.revive != nil {
		stream, err = m.rejoin(ctx, stream)
	}
	return gated{stream, &m.saving}, err
}

func (m *machine) rejoin(ctx context.Context, stream io.ReadWriteCloser) (_ io.ReadWriteCloser, err error) {
	defer context.AfterFunc(ctx, m.Stop)()
	if err = m.revive(); err == nil {
		wake := wire.NewWake()
		if _, err = m.wake.Write(wake.Bytes()); err == nil {
			stream, err = wake.AlignHost(stream)
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return stream, err
}

// gated is a stream on which no write starts while gate is held.
type gated struct {
	io.ReadWriteCloser
	gate *sync.RWMutex
}

func (g gated) Write(p []byte) (int, error) {
	g.gate.Lock()
	g.gate.Unlock() //nolint:staticcheck // held across the write, it would wait on a paused guest
	return g.ReadWriteCloser.Write(p)
}

// Pause implements vm.Pauser. It also waits for the disks' requests.
func (m *machine) Pause() error {
	_, err := m.monitor.run("stop", arguments{})
	return err
}

// Resume implements vm.Pauser.
func (m *machine) Resume() error {
	_, err := m.monitor.run("cont", arguments{})
	return err
}
