package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"sandbox-mcp/guestagent"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

const wardenCommand, agentCommand = "__warden", "__agent"

// Main runs the warden or the agent and exits, if the program's arguments name one. Otherwise it returns.
func Main(args []string) {
	var err error
	switch {
	case len(args) != 1:
		return
	case args[0] == wardenCommand:
		err = warden()
	case args[0] == agentCommand:
		err = guestagent.Native()
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox-mcp:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// plan is what a warden is told. Its paths have no links in them.
type plan struct {
	Dir                 string
	Unconfined          bool
	Toolchains, Private []string
	ProxyPort           int
	LandlockVersion     int // zero for the kernel's
}

func (p plan) volumes() wire.Volumes {
	return wire.Volumes{Image: hostRoot, System: filepath.Join(p.Dir, vm.SystemVolume), Data: filepath.Join(p.Dir, vm.DataVolume)}
}

func (p plan) sharedMemory() string { return filepath.Join(p.Dir, vm.SystemVolume, "shm") }

// The descriptors that a warden inherits. It only holds the lock, the proxy's port and its sign of life.
// One more, which package limit may add, passes to the agent as it is.
const (
	streamFD = 3 + iota
	lockFD
	proxyFD
	aliveFD
)

func warden() error {
	var p plan
	if json.NewDecoder(os.Stdin).Decode(&p) != nil || !filepath.IsAbs(p.Dir) {
		return errors.New("a warden is started by a keeper, not by hand")
	}
	for fd := streamFD; fd <= aliveFD; fd++ {
		syscall.CloseOnExec(fd)
	}
	// A signal to all our processes is for the keeper, which stops the sandbox in order.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	if err := syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}); err != nil { // a dump may go to a folder of the host
		return err
	}
	agent, err := p.startAgent(&syscall.ProcAttr{
		Dir: "/", Env: []string{"USER=" + os.Getenv("USER")}, Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{null.Fd(), uintptr(syscall.Stdout), uintptr(syscall.Stderr), streamFD, proxyFD},
	})
	if err != nil {
		return err
	}
	syscall.Close(streamFD)

	agentGone, allGone, keeperGone := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go reap(agent, agentGone, allGone)
	go func() {
		defer close(keeperGone)
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	select {
	case <-agentGone:
	case <-keeperGone:
	}
	return p.endAll(agent, allGone)
}

// reap waits for every child, adopted ones included.
func reap(agent int, agentGone, allGone chan<- struct{}) {
	defer close(allGone)
	for {
		pid, err := syscall.Wait4(-1, nil, 0, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if pid == agent {
			close(agentGone)
			agent = 0
		}
	}
}
