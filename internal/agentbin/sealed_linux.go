package agentbin

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// sealed is this process's one copy of the agent.
var sealed struct {
	sync.Mutex
	file *os.File
	id   string
}

// sealedPrefix and the agent's id are the name of such a file.
const sealedPrefix = "sandbox-agent-"

// Inherit has Sealed return f, which another process's Sealed did, if it holds the same agent.
func Inherit(f *os.File) {
	sealed.Lock()
	defer sealed.Unlock()
	target, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", f.Fd())) // with no name it matches no agent
	sealed.file, sealed.id = f, strings.TrimSuffix(strings.TrimPrefix(target, "/memfd:"+sealedPrefix), " (deleted)")
}

// Sealed returns the program as a file in memory whose bytes nothing can change, so
// a container may run it. The file stays open, and all who run it share its pages.
func (a Agent) Sealed() (*os.File, error) {
	sealed.Lock()
	defer sealed.Unlock()
	if sealed.id == a.ID && keepsMode(sealed.file) {
		return sealed.file, nil
	}
	f, err := a.seal()
	if err != nil {
		return nil, fmt.Errorf("load the agent: %w", err)
	}
	sealed.file, sealed.id = f, a.ID
	return f, nil
}

// keepsMode checks what the seals leave open. A container without root owns
// the file, and with a chmod could keep every later one from starting.
func keepsMode(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode() == os.ModePerm
}

func (a Agent) seal() (*os.File, error) {
	name := sealedPrefix + a.ID
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate(name, flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3
		fd, err = unix.MemfdCreate(name, flags)
	}
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), name)
	program, err := a.Open()
	if err == nil {
		_, err = io.Copy(f, program)
		program.Close()
	}
	if err == nil {
		_, err = unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SEAL|unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
