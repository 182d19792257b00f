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
}

// Inherit has Sealed return f, which another process's Sealed did, if it holds the same agent.
func Inherit(f *os.File) {
	sealed.Lock()
	defer sealed.Unlock()
	sealed.file = f
}

// Sealed returns the program as a file in memory that nothing can change, so a
// container may run it. The file stays open, and all who run it share its pages.
func (a Agent) Sealed() (_ *os.File, err error) {
	sealed.Lock()
	defer sealed.Unlock()
	name := "sandbox-agent-" + a.ID
	if sealed.file != nil {
		if target, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", sealed.file.Fd())); strings.HasPrefix(target, "/memfd:"+name+" ") {
			return sealed.file, nil
		}
	}
	if sealed.file, err = a.seal(name); err != nil {
		return nil, fmt.Errorf("load the agent: %w", err)
	}
	return sealed.file, nil
}

func (a Agent) seal(name string) (*os.File, error) {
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
