package guestagent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
)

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
	j.awaitAnswer(ctx, more, min(answerPatience, req.Wait))
	res = j.result()
	output, _, _ := j.since(start)
	if len(output) == 0 && !req.EOF && !bytes.HasSuffix(req.Input, []byte("\n")) {
		notes.Addf(ctx, "The input is sent as it is, and most programs wait for a newline.")
	}
	res.Output = a.clipped(output, req.MaxOutput)
	return res, nil
}

// awaitAnswer returns when the job wants more input or, where that cannot be seen, when its output pauses.
func (j *job) awaitAnswer(ctx context.Context, more <-chan struct{}, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var paused <-chan time.Time
	interval := time.Millisecond
	for look := time.After(interval); ; {
		select {
		case <-more:
			_, _, more = j.since(math.MaxInt64)
			paused = time.After(answerPause)
		case <-look:
			// A terminal passes input on in the background, so its reader may not have had it yet.
			if !j.Request.TTY && j.tag.AwaitsInput(j.stdin) {
				j.output.Flush()
				return
			}
			interval = min(2*interval, answerPause)
			look = time.After(interval)
		case <-paused:
			return
		case <-j.done:
			return
		case <-ctx.Done():
			return
		}
	}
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
