package process

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/watchdog"
	"sandbox-mcp/shell/proc"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/process/broker"
)

// self is this program, even once its file has been replaced.
const self = "/proc/self/exe"

func ownProgram() (string, error) { return self, nil }

func programFolders() []string { return append([]string{"/nix/store"}, vm.SystemFolders...) }

func checkHost() error {
	if _, err := landlockVersion(); err != nil {
		return err
	}
	return broker.Check()
}

// mark is the same for every run on one folder, so that each can end what the last left behind.
func (p plan) mark() proc.Mark {
	pidNamespace, _ := os.Readlink("/proc/self/ns/pid")
	sum := sha256.Sum256(fmt.Append(nil, p.Dir, " ", os.Geteuid(), " ", pidNamespace))
	return proc.NewMark(binary.LittleEndian.Uint64(sum[:]))
}

func (p plan) startAgent(attr *syscall.ProcAttr) (pid int, err error) {
	if err := errors.Join(proc.AdoptOrphans(), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)); err != nil {
		return 0, err
	}
	start := func() error {
		pid, err = syscall.ForkExec(self, []string{"sandbox-agent", agentCommand}, attr)
		return os.NewSyscallError("start the agent", err)
	}
	watchdog.ReserveThreads() // the warden shares the sandbox's limit on them
	mark := p.mark()
	if p.Unconfined {
		err = mark.Bestow(start)
		return pid, err
	}
	b := &broker.Broker{Mark: mark, Folders: p.volumes().Native().All(), SharedMemory: p.sharedMemory(), ProxyPort: p.ProxyPort}
	err = mark.Bestow(func() error {
		return onThrowawayThread(func() error {
			if err := p.confineThread(b); err != nil {
				return fmt.Errorf("confine the sandbox: %w", err)
			}
			return start()
		})
	})
	b.Agent.Store(int64(pid))
	return pid, err
}

// onThrowawayThread runs work on a thread that then ends, and takes its confinement with it.
func onThrowawayThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() { // the first thread never ends, so it is kept busy meanwhile
			defer runtime.UnlockOSThread()
			done <- onThrowawayThread(work)
			return
		}
		done <- work()
	}()
	return <-done
}

func (p plan) confineThread(b *broker.Broker) (err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if b.ScopedSignals, err = p.restrictFiles(); err != nil {
		return err
	}
	var none [2]unix.CapUserData // not even root gets them back, with no new privileges
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return b.Install()
}

// killPatience is how long a process may take to die before the kernel is taken not to let it.
const killPatience = 10 * time.Second

var errUndying = errors.New("a process of the sandbox does not end when killed; it may be waiting for a disk")

// killBearers kills the sandbox's processes and counts the live ones. It takes
// their groups too, which lie in the sandbox's own sessions, and which no fork outruns.
func killBearers(mark proc.Mark) (alive int) {
	for _, p := range mark.List() {
		if group, err := unix.Getpgid(p.PID); err == nil && group > 1 && group != unix.Getpgrp() && mark.On(p.PID) {
			_ = unix.Kill(-group, unix.SIGKILL) // they may have ended
			if !p.Zombie {
				alive++
			}
		}
	}
	return alive
}

// endLeftovers ends the processes of a sandbox that has no warden.
func (p plan) endLeftovers() error {
	for mark, start := p.mark(), time.Now(); killBearers(mark) > 0; time.Sleep(time.Millisecond) {
		if time.Since(start) > killPatience {
			return errUndying
		}
	}
	return nil
}

// endAll returns once the warden has no child, and so no descendant.
func (p plan) endAll(_ int, allGone <-chan struct{}) error {
	for mark, start := p.mark(), time.Now(); time.Since(start) < killPatience; {
		if killBearers(mark) == 0 && p.Unconfined { // what has shed its mark is beyond reach
			return nil
		}
		select {
		case <-allGone:
			return nil
		case <-time.After(time.Millisecond):
		}
	}
	return errUndying
}
