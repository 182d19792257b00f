package guestagent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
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
	j.PID, j.tag, j.stdin = c.PID, c.Tag, c.stdin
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

// How long send waits: for a job to take its input, to start answering, and to go on.
const (
	sendPatience   = 5 * time.Second
	answerPatience = 2 * time.Second
	answerPause    = 150 * time.Millisecond
)

func (a *agent) send(ctx context.Context, req wire.SendRequest) (res wire.JobResult, err error) {
	j, err := a.jobs.find(req.Name)
	if err != nil {
		return res, err
	}
	_, start, more := j.since(math.MaxInt64)
	if err := j.feed(req.Input, req.EOF); err != nil {
		return res, fmt.Errorf("send to job %q: %w", req.Name, err)
	}
	limit := time.After(min(answerPatience, req.Wait))
	for pause, waiting := answerPatience, true; waiting; pause = answerPause {
		waiting = false
		select {
		case <-more:
			_, _, more = j.since(math.MaxInt64)
			waiting = true
		case <-time.After(pause):
		case <-limit:
		case <-j.done:
		case <-ctx.Done():
		}
	}
	res = j.result()
	output, _, _ := j.since(start)
	if len(output) == 0 && !req.EOF && !bytes.HasSuffix(req.Input, []byte("\n")) {
		notes.Addf(ctx, "The input is sent as it is, and most programs wait for a newline.")
	}
	res.Output = a.clipped(output, req.MaxOutput)
	return res, nil
}

func (j *job) feed(input []byte, eof bool) error {
	j.mu.Lock()
	stdin, running := j.stdin, j.Running
	j.mu.Unlock()
	if !running {
		return errors.New("it has ended; `logs` shows its output")
	}
	if stdin == nil {
		return errors.New("it began as `exec`, whose input is empty; start it with `bg`")
	}
	if eof && j.Request.TTY { // a terminal ends input with ^D at the start of a line
		const controlD = 4
		if len(input) > 0 && !bytes.HasSuffix(input, []byte("\n")) {
			input = append(input, controlD)
		}
		input = append(input, controlD)
	}
	_ = stdin.SetWriteDeadline(time.Now().Add(sendPatience)) // a closed file fails below
	switch n, err := stdin.Write(input); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("it took %d of %d bytes and is not reading; send the rest later", n, len(input))
	case err != nil:
		return errors.New("its input is closed; start it again with `bg`")
	case eof && !j.Request.TTY:
		return stdin.Close()
	}
	return nil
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
