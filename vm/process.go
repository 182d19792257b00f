package vm

import (
	"context"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/wire"
)

// Console keeps the end of what a machine prints, however much that is.
type Console struct {
	mu   sync.Mutex
	ring clip.Ring
}

func (c *Console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ring.Size = 8 << 10
	return c.ring.Write(p)
}

func (c *Console) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.ring.Bytes())
}

// Process is a Machine that is one child process.
type Process struct {
	cmd     *exec.Cmd
	stream  *os.File
	volumes wire.Volumes
	console Console
	ended   chan struct{}
}

// StartProcess starts cmd with the agent's stream as descriptor 3, lock as 4,
// and cmd.ExtraFiles after them.
func StartProcess(cmd *exec.Cmd, lock *os.File, volumes wire.Volumes) (*Process, error) {
	stream, guestEnd, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer guestEnd.Close()
	p := &Process{cmd: cmd, stream: stream, volumes: volumes, ended: make(chan struct{})}
	cmd.ExtraFiles = append([]*os.File{guestEnd, lock}, cmd.ExtraFiles...)
	cmd.Stdout, cmd.Stderr = &p.console, &p.console
	if err := cmd.Start(); err != nil {
		stream.Close()
		return nil, err
	}
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // the console says more than the status
	}()
	return p, nil
}

// SocketPair returns a connection's two ends: one for this process, and one for a child.
func SocketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	for _, fd := range fds {
		syscall.CloseOnExec(fd)
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_SNDBUF, 1<<20) // only a hint
	}
	err = syscall.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "link"), os.NewFile(uintptr(fds[1]), "link"), err
}

// PID is the process's id, until Ended.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended is closed when the process has gone.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Connect implements Machine.
func (p *Process) Connect(context.Context) (io.ReadWriteCloser, error) { return p.stream, nil }

// Volumes implements Machine.
func (p *Process) Volumes() wire.Volumes { return p.volumes }

// Console implements Machine.
func (p *Process) Console() string { return p.console.String() }

// Stop implements Machine.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill() // fails once it has ended
	<-p.ended
	p.stream.Close()
}
