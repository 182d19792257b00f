package guestagent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/internal/accept"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
)

// The real sandbox-ctl and socket are in memory. Only links to them are on the sandbox's disks.
const (
	controlDir      = boot.ScratchDir + "/control"
	controlSocket   = controlDir + "/socket"
	controlLauncher = controlDir + "/launcher"
	controlWanted   = controlDir + "/wanted" // a FIFO
	controlProgram  = controlDir + "/" + wire.ControlProgram
)

// launcher has the agent copy itself on first use, so most sandboxes never pay the time and memory for that.
const launcher = "#!/bin/sh\n[ -e " + controlProgram + " ] || read -r _ <" + controlWanted + "\nexec " + controlProgram + ` "$@"` + "\n"

var controlStarted sync.Once

// offerControl gives the sandbox sandbox-ctl and its socket, or takes them away.
func (a *agent) offerControl(ctx context.Context, offered bool) {
	if folders.root != "" { // among the host's files
		return
	}
	var err error
	if offered {
		controlStarted.Do(func() { err = a.startControl() })
	}
	for link, target := range map[string]string{"/usr/local/bin/" + wire.ControlProgram: controlLauncher, wire.ControlSocket: controlSocket} {
		switch current, _ := os.Readlink(link); {
		case offered && current != target:
			err = errors.Join(err, os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(target, link))
		case !offered && current == target:
			os.Remove(link)
		}
	}
	if err != nil {
		notes.Addf(ctx, "This sandbox has no %s: %v.", wire.ControlProgram, err)
	}
}

func (a *agent) startControl() error {
	if err := errors.Join(os.Mkdir(controlDir, 0o755), unix.Mkfifo(controlWanted, 0o644), os.WriteFile(controlLauncher, []byte(launcher), 0o755)); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: controlSocket})
	if err != nil {
		return err
	}
	go accept.Each(listener.AcceptUnix, a.carryControl)
	go supplyProgram()
	return os.Chmod(controlSocket, 0o666)
}

// supplyProgram lets each launcher that waits go on, once the program is there.
func supplyProgram() {
	for ; ; time.Sleep(time.Millisecond) {
		fd, err := unix.Open(controlWanted, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0) // waits for a reader
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return
		}
		if _, err := os.Lstat(controlProgram); err != nil {
			_ = copySelf(controlProgram) // the launcher says that it is missing, and the next tries again
		}
		unix.Close(fd)
	}
}

func copySelf(path string) error {
	syscall.ForkLock.RLock() // a child that held the copy open would keep it from running
	defer syscall.ForkLock.RUnlock()
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	f, err := os.CreateTemp(filepath.Dir(path), "")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = io.Copy(f, self)
	if err = errors.Join(err, f.Chmod(0o755), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// carryControl returns only once the stream is open, so the keeper's limit on streams bounds the agent's work too.
func (a *agent) carryControl(c *net.UnixConn) {
	s, err := wire.Control.Open(context.Background(), a.keeper, wire.None{})
	if err == nil {
		go s.Join(controlConn{c})
		return
	}
	_ = json.NewEncoder(c).Encode(wire.ControlReply{Error: &wire.ControlError{Message: err.Error()}}) // the caller may have gone
	c.Close()
}

// controlConn tells a caller that has gone, whose request should stop, from one that has only ended its input.
type controlConn struct{ wire.HalfCloser }

func (c controlConn) Read(p []byte) (int, error) {
	n, err := c.HalfCloser.Read(p)
	if errors.Is(err, io.EOF) {
		if _, gone := c.Write(nil); gone != nil {
			return n, gone
		}
	}
	return n, err
}
