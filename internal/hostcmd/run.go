package hostcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/wire"
)

// passed is the variables that say who the user is and where their session is. The rest may be the client's tokens.
var passed = []string{
	"HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE",
	"SSH_AUTH_SOCK", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS",
}

func (h Host) environment(dir string) []string {
	path := h.searchPath()
	if len(path) == 0 { // an empty PATH means the working directory
		path = []string{"/usr/bin", "/bin"}
	}
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(passed, name)
	})
	return append(env, "PWD="+dir, "PATH="+strings.Join(path, string(filepath.ListSeparator)))
}

// Run runs a command with no input and no terminal. Its process group ends with
// it, with ctx, after timeout unless that is zero, or when this process dies.
func (h Host) Run(ctx context.Context, c Command, timeout time.Duration, maxOutput int) (res wire.ExecResult, err error) {
	if now, _ := h.Resolve(c.Dir); now != c.Dir {
		return res, fmt.Errorf("%q has become a link; try again", c.Dir)
	}
	reaper, err := startReaper()
	if err != nil {
		return res, err
	}
	defer reaper.finish()
	stdout, stderr := clip.NewBuffer(maxOutput, nil), clip.NewBuffer(maxOutput, nil)
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, h.environment(c.Dir), stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second // for what it leaves behind with its output open
	started := time.Now()
	if err := cmd.Start(); err != nil {
		return res, fmt.Errorf("start %q: %w", c.Args[0], errors.Unwrap(err))
	}
	reaper.watch(cmd.Process.Pid)
	running := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		running, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	stop := context.AfterFunc(running, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }) // it may just have ended
	err = cmd.Wait()
	killed := !stop()
	if cmd.ProcessState == nil {
		return res, err
	}
	res = wire.ExecResult{ExitCode: cmd.ProcessState.ExitCode(), Duration: time.Since(started), Cwd: c.Dir}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		const signalled, timedOut = 128, 124
		if res.ExitCode, res.TimedOut = signalled+int(status.Signal()), killed; killed {
			res.ExitCode = timedOut
		}
	}
	res.Stdout, res.Stderr = clip.FinishBoth(stdout, stderr, maxOutput)
	return res, context.Cause(ctx)
}

// reaper is a process that kills a process group when its pipe closes, as it does however this process ends.
type reaper struct {
	cmd  *exec.Cmd
	pipe *os.File
}

func startReaper() (*reaper, error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := exec.Command("/bin/sh", "-c", `read group || exit; read end; kill -s KILL -- "-$group"`)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.SysProcAttr = "/", []string{}, theirs, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		ours.Close()
		return nil, err
	}
	return &reaper{cmd, ours}, nil
}

func (r *reaper) watch(group int) { fmt.Fprintln(r.pipe, group) }

func (r *reaper) finish() {
	r.pipe.Close()
	_ = r.cmd.Wait() // the group is usually empty
}
