package guestagent

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
	"sandbox-mcp/shell/proc"
)

const timeoutStatus = 124 // as timeout(1) has it

func (a *agent) exec(ctx context.Context, req wire.ExecRequest) (res wire.ExecResult, err error) {
	workdir, user, err := a.resolve(req.Command)
	if err != nil {
		return res, err
	}
	out := &capture{stdout: a.spills.buffer(req.MaxOutput), stderr: a.spills.buffer(req.MaxOutput)}
	started := time.Now()
	call, err := a.session.Start(shell.Command{
		Script: req.Script, Stdin: req.Stdin, Workdir: workdir, User: user,
		Stdout: out.writer(out.stdout), Stderr: out.writer(out.stderr),
	})
	if err != nil {
		return res, err
	}
	defer a.flushSoon()
	timeout, yield := after(req.Timeout), after(req.Yield)
	select {
	case <-call.Done():
		res.ExitCode = call.Wait()
		explainPaths(ctx, req.Script, res.ExitCode)
	case <-ctx.Done():
		call.Kill()
	case <-timeout:
		call.Kill()
		res.TimedOut, res.ExitCode = true, timeoutStatus
	case <-yield:
		call.Detach()
		res.Job = a.continueAsJob(req.Command, call, out, timeout)
		if res.Job == "" {
			call.Kill()
			err = errTooManyJobs
		}
	}
	res.Stdout, res.Stderr = out.finish(req.MaxOutput)
	res.Duration = time.Since(started)
	if res.Job == "" {
		a.watchdog.Explain(ctx, res.ExitCode, res.Duration)
	}
	if res.Cwd = workdir; workdir == "" {
		res.Cwd = a.session.State().Dir
	}
	return res, err
}

// after is time.After for which zero means never.
func after(d time.Duration) <-chan time.Time {
	if d <= 0 {
		return nil
	}
	return time.After(d)
}

// resolve returns a command's own directory and user, if it has them.
func (a *agent) resolve(cmd wire.Command) (workdir string, user *proc.User, err error) {
	if strings.ContainsRune(cmd.Script, 0) {
		return "", nil, errors.New(`the command holds a NUL byte, which no shell takes; write it as printf '\0'`)
	}
	if cmd.Workdir != "" {
		workdir = filepath.Clean(realPath(cmd.Workdir))
	}
	if cmd.User != "" {
		found, err := a.system.lookupUser(cmd.User)
		if err != nil {
			return "", nil, err
		}
		user = &found
	}
	return workdir, user, nil
}

func (a *agent) continueAsJob(cmd wire.Command, call *shell.Call, out *capture, timeout <-chan time.Time) (name string) {
	j := newJob(wire.JobRequest{Command: cmd})
	j.PID, j.tag = call.PID, call.Tag
	if a.jobs.add(j) != nil {
		return ""
	}
	out.continueIn(j)
	a.saveJob(j)
	go func() {
		select {
		case <-call.Done():
			a.endJob(j, call.Wait())
		case <-timeout:
			call.Kill()
			a.endJob(j, timeoutStatus)
		}
	}()
	return j.Request.Name
}

// capture is a command's output: two clipped buffers for the reply, and both
// merged for the job that it may become.
type capture struct {
	mu             sync.Mutex
	stdout, stderr *clip.Buffer
	finished       bool
	merged         clip.Ring
	job            *job
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (c *capture) writer(buffer *clip.Buffer) io.Writer {
	c.merged.Size = logSize
	return writerFunc(func(p []byte) (int, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.finished {
			_, _ = buffer.Write(p) // never fails
		}
		if c.job != nil {
			return c.job.Write(p)
		}
		return c.merged.Write(p)
	})
}

func (c *capture) continueIn(j *job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.log, c.merged, c.job = c.merged, clip.Ring{}, j
}

func (c *capture) finish(limit int) (stdout, stderr clip.Output) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = true
	return clip.FinishBoth(c.stdout, c.stderr, limit)
}

// spills is the files that hold whole outputs. Only the newest are kept.
type spills struct {
	mu    sync.Mutex
	files []string
}

const maxSpills = 16

func (s *spills) buffer(limit int) *clip.Buffer { return clip.NewBuffer(limit, s.create) }

func (s *spills) create() (*os.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files == nil {
		s.files = filesIn(folders.spills, "*.txt") // an earlier run's
	}
	for ; len(s.files) >= maxSpills; s.files = s.files[1:] {
		os.Remove(s.files[0])
	}
	if err := os.MkdirAll(folders.spills, 0o755); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(folders.spills, "*.txt")
	if err != nil {
		return nil, err
	}
	s.files = append(s.files, f.Name())
	return f, f.Chmod(0o644)
}
