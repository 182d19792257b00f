package tools

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
)

const maxTasks = 64

type patientKey struct{}

// Patiently marks a caller that waits for the outcome however long it takes, and wants no job.
func Patiently(ctx context.Context) context.Context {
	return context.WithValue(ctx, patientKey{}, true)
}

// replyWithin is how long a call may last before it becomes a job.
func (s *Service) replyWithin(ctx context.Context) time.Duration {
	if ctx.Value(patientKey{}) != nil {
		return 365 * 24 * time.Hour
	}
	return s.Config.ReplyWithin
}

// task is a call's work. If it outlasts the call, as a pull or a first boot
// may, it is a job for `logs` and `kill` for as long as this server runs.
type task struct {
	name   string
	cancel context.CancelFunc
	done   chan struct{}
	result Result // set before done is closed

	mu     sync.Mutex
	report func(progress.Update)
	steps  []progress.Update // the latest of each
}

func (t *task) progress(u progress.Update) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := len(t.steps) - 1; last >= 0 && t.steps[last].Message == u.Message {
		t.steps = t.steps[:last]
	}
	if t.steps = append(t.steps, u); t.report != nil {
		t.report(u)
	}
}

func (t *task) stopReporting() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.report = nil
}

func (t *task) lastStep() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.steps) == 0 {
		return ""
	}
	return t.steps[len(t.steps)-1].String()
}

func (t *task) running() bool {
	select {
	case <-t.done:
		return false
	default:
		return true
	}
}

// snapshot describes the task as the agent describes a job.
func (t *task) snapshot(tail int) wire.JobResult {
	res := wire.JobResult{Name: t.name, Running: t.running()}
	var log []byte
	t.mu.Lock()
	for _, step := range t.steps {
		log = fmt.Appendln(log, step)
	}
	t.mu.Unlock()
	if !res.Running {
		log, res.ExitCode = append(log, t.result.Text...), new(0)
		if t.result.IsError {
			res.ExitCode = new(1)
		}
	}
	res.Output.Head = clip.LastLines(log, tail)
	return res
}

func (t *task) logs(ctx context.Context, req wire.LogsRequest) (wire.JobResult, error) {
	until, err := regexp.Compile("(?m)" + req.Until)
	if err != nil {
		return wire.JobResult{}, fmt.Errorf("`until` is not a regular expression (RE2 syntax): %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, req.Wait)
	defer cancel()
	for t.running() && ctx.Err() == nil && (req.Until == "" || !until.Match(t.snapshot(0).Output.Head)) {
		select {
		case <-t.done:
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
	return t.snapshot(req.Tail), nil
}

func (t *task) kill(ctx context.Context) wire.JobResult {
	t.cancel()
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	return t.snapshot(0)
}

type taskTable struct {
	mu    sync.Mutex
	tasks []*task // oldest first
}

func (tt *taskTable) add(t *task) (name string, _ error) {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	if len(tt.tasks) == maxTasks {
		ended := slices.IndexFunc(tt.tasks, func(t *task) bool { return !t.running() })
		if ended < 0 {
			return "", fmt.Errorf("the call outlasted reply_within and was stopped, perhaps part way: %d earlier calls are still going on as jobs, "+
				"which is the limit; wait for some with `logs`, or `kill` them, and call again", maxTasks)
		}
		tt.tasks = slices.Delete(tt.tasks, ended, ended+1)
	}
	t.name = wire.TaskPrefix + strings.ToLower(rand.Text()[:6])
	tt.tasks = append(tt.tasks, t)
	return t.name, nil
}

// find returns nil for a name that belongs to a job in a sandbox.
func (tt *taskTable) find(name string) (*task, error) {
	if !strings.HasPrefix(name, wire.TaskPrefix) {
		return nil, nil
	}
	tt.mu.Lock()
	defer tt.mu.Unlock()
	if i := slices.IndexFunc(tt.tasks, func(t *task) bool { return t.name == name }); i >= 0 {
		return tt.tasks[i], nil
	}
	return nil, fmt.Errorf("no job %.80q: such a job ends with the server that started it; make the call again", name)
}
