package process

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

func ownProgram() (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(program)
}

func programFolders() []string {
	return []string{"/usr", "/bin", "/sbin", "/opt/homebrew", "/opt/local"}
}

func checkHost() error {
	if _, err := os.Stat(sandboxExec); err != nil {
		return fmt.Errorf(`%w; set isolation = "vm"`, err)
	}
	return nil
}

func (p plan) startAgent(attr *syscall.ProcAttr) (int, error) {
	program, err := ownProgram()
	if err != nil {
		return 0, err
	}
	args := []string{program, agentCommand}
	if !p.Unconfined {
		args = append(p.seatbelt(program, resolved([]string{os.Getenv("HOME")})), args...)
	}
	pid, err := syscall.ForkExec(args[0], args, attr)
	return pid, os.NewSyscallError("start the agent", err)
}

// endLeftovers finds none: on macOS only a sandbox's agent knows its processes.
func (plan) endLeftovers() error { return nil }

// endAll waits for the agent, which ends the sandbox's processes once its link has gone.
func (plan) endAll(agent int, allGone <-chan struct{}) error {
	select {
	case <-allGone:
		return nil
	case <-time.After(5 * time.Second):
		return syscall.Kill(agent, syscall.SIGKILL)
	}
}
