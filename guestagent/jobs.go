package guestagent

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"syscall"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
)

func (a *agent) startJob(_ context.Context, req wire.JobRequest) (res wire.JobResult, err error) {
	if err := checkJobName(req.Name); err != nil {
		return res, err
	}
	spec, err := a.specFor(req.Command, nil)
	if err != nil {
		return res, err
	}
	req.Workdir = spec.Dir // where a restart finds it
	j := newJob(req)
	if err := a.jobs.add(j); err != nil {
		return res, err
	}
	var c *child
	if req.TTY {
		c, err = a.spawnOnTerminal(spec, wire.WindowSize{Rows: 40, Columns: 120}, j)
	} else {
		c, err = a.spawnPiped(spec, j, nil)
	}
	if err != nil {
		a.jobs.remove(j)
		return res, err
	}
	j.mu.Lock()
	j.PID, j.tag, j.stdin, j.output = c.PID, c.Tag, c.stdin, c.pipes[0]
	j.mu.Unlock()
	a.saveJob(j)
	a.flushNow()
	go func() { a.endJob(j, c.wait()) }()
	return j.result(), nil
}

func (a *agent) endJob(j *job, status int) {
	j.mu.Lock()
	j.Running, j.ExitCode = false, &status
	j.mu.Unlock()
	a.saveJob(j)
	a.flushSoon()
	close(j.done)
}

func (a *agent) runningJobs(context.Context, wire.None) (names []string, _ error) {
	for _, j := range a.jobs.all() {
		if res := j.result(); res.Running {
			names = append(names, res.Name)
		}
	}
	return names, nil
}

func (a *agent) logs(ctx context.Context, req wire.LogsRequest) (res wire.JobResult, err error) {
	j, err := a.jobs.find(req.Name)
	if err != nil {
		return res, err
	}
	waiting, cancel := context.WithTimeout(ctx, req.Wait)
	defer cancel()
	if req.Until == "" {
		select {
		case <-j.done:
		case <-waiting.Done():
		}
	} else if until, err := regexp.Compile("(?m)" + req.Until); err != nil {
		return res, fmt.Errorf("`until` is not a regular expression (RE2 syntax): %w", err)
	} else if !j.awaitMatch(waiting, until) {
		notes.Addf(ctx, "The output does not match `until` so far.")
	}
	res = j.result()
	output, total, _ := j.since(0)
	lines := clip.LastLines(output, req.Tail)
	if dropped := total - int64(len(output)); dropped > 0 && len(lines) == len(output) {
		notes.Addf(ctx, "A job keeps its newest %d MiB of output; %d earlier bytes were dropped.", logSize>>20, dropped)
	}
	res.Output = a.clipped(lines, req.MaxOutput)
	if res.ExitCode != nil {
		a.watchdog.Explain(ctx, *res.ExitCode, 0)
	}
	return res, nil
}

func (a *agent) clipped(output []byte, limit int) clip.Output {
	buffer := a.spills.buffer(limit)
	_, _ = buffer.Write(output) // never fails
	return buffer.Finish(limit)
}

// awaitMatch reports whether the output matches before the job or ctx ends.
func (j *job) awaitMatch(ctx context.Context, until *regexp.Regexp) bool {
	const overlap = 16 << 10 // a match may span this much of what was already searched
	for offset, last := int64(0), false; ; {
		output, end, more := j.since(offset)
		if matched := until.Match(output); matched || last {
			return matched
		}
		if cut := len(output) - overlap; cut > 0 {
			offset = end - int64(len(output)-bytes.LastIndexByte(output[:cut], '\n')-1)
		}
		select {
		case <-more:
			time.Sleep(5 * time.Millisecond) // let a burst gather
		case <-j.done:
			last = true
		case <-ctx.Done():
			last = true
		}
		last = last || ctx.Err() != nil
	}
}

const killPatience = 3 * time.Second

func (a *agent) kill(ctx context.Context, req wire.KillRequest) (res wire.JobResult, err error) {
	sig, err := parseSignal(req.Signal)
	if err != nil {
		return res, err
	}
	j, err := a.jobs.find(req.Name)
	if err != nil {
		return res, err
	}
	j.mu.Lock()
	tag := j.tag
	if sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGKILL {
		j.Request.Restart = false
	}
	j.mu.Unlock()
	a.saveJob(j)
	switch {
	case tag == 0: // it is from an earlier run
	case sig == syscall.SIGKILL:
		tag.Kill()
	default:
		tag.Signal(sig, 0)
	}
	select {
	case <-j.done:
	case <-time.After(min(killPatience, req.Wait)):
		notes.Addf(ctx, "The job is still running. To end it for certain, use signal KILL.")
	case <-ctx.Done():
	}
	return j.result(), nil
}
