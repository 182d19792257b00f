package testkit

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Server is a running MCP server with pipes for its standard input and output.
type Server struct {
	Process *os.Process
	Stdin   *os.File

	stdout *os.File
	ended  chan struct{}
}

// start makes its own pipes, because those of exec.Cmd close when the process
// ends, and some tests need them to outlive it.
func start(cmd *exec.Cmd) (*Server, error) {
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer theirOut.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirIn, theirOut, os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, stdin.Close(), stdout.Close())
	}
	s := &Server{Process: cmd.Process, Stdin: stdin, stdout: stdout, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // tests end servers by signals on purpose
		close(s.ended)
	}()
	return s, nil
}

// Kill sends SIGKILL to the server's process group and waits for the server.
func (s *Server) Kill() {
	select {
	case <-s.ended:
	default:
		_ = syscall.Kill(-s.Process.Pid, syscall.SIGKILL) // it may just have ended
		<-s.ended
	}
}

// Close ends the server's input and waits for it to exit. It may be called again.
func (s *Server) Close() error {
	s.Stdin.Close()
	defer s.stdout.Close()
	select {
	case <-s.ended:
		return nil
	case <-time.After(Patience):
		s.Kill()
		return errors.New("the server outlived its input")
	}
}
