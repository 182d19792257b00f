package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	fastjson "github.com/segmentio/encoding/json"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/sched"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/sandbox"
)

// Service runs tools for one project.
type Service struct {
	*sandbox.Project
	// Lasting says that the process outlives a call, so that slow work can go on in it as a job.
	Lasting bool

	tasks taskTable
}

// Result is a tool's outcome. Text and Structured are each complete.
type Result struct {
	Text       string
	Structured json.RawMessage // nil for some tools, and for an error
	IsError    bool
	Unfinished bool // the call goes on in the server, as the job that the result names
	Attachments
}

// Failure is the result of a tool that could not do its job.
func Failure(err error) Result { return Result{Text: err.Error(), IsError: true} }

func (r Result) masked(secrets *secret.Set) Result {
	if r.Text = secrets.Mask(r.Text); r.Structured != nil {
		r.Structured = secrets.MaskJSON(r.Structured)
	}
	return r
}

type replyByKey struct{}

// quickCall is how long a call may take before it counts as heavy work.
const quickCall = 20 * time.Millisecond

// Call runs a tool. report, if not nil, gets its progress until Call returns.
// Cancelling ctx stops the work, unless that has become a job by then.
func (s *Service) Call(ctx context.Context, tool Tool, arguments json.RawMessage, report func(progress.Update)) Result {
	secrets, err := s.Secrets().Current()
	if err == nil && tool.Effect != Reads { // a command can write a file too
		err = secrets.CheckWrite(arguments)
	}
	if err != nil {
		return Failure(err)
	}
	work, cancel := context.WithCancel(context.WithValue(context.WithoutCancel(ctx), secretsKey{}, secrets))
	t := &task{cancel: cancel, report: report, done: make(chan struct{})}
	defer t.stopReporting()
	work = context.WithValue(progress.With(work, t.progress), replyByKey{}, time.Now().Add(s.replyWithin(ctx)))
	work, advice := notes.Collect(work)
	go func() {
		sched.Deepen()
		defer sched.WidenAfter(quickCall)()
		defer cancel()
		defer close(t.done)
		t.result = runRecovered(work, s, tool, arguments, advice).masked(secrets)
	}()
	var overdue <-chan time.Time
	if s.Lasting {
		overdue = time.After(s.replyWithin(ctx))
	}
	select {
	case <-t.done:
		return t.result
	case <-ctx.Done():
		cancel()
		return Failure(context.Cause(ctx))
	case <-overdue:
		name, err := s.tasks.add(t)
		if err != nil {
			cancel()
			return render(nil, err, advice.Take()).masked(secrets)
		}
		res := render(continuing{Job: name, Step: t.lastStep()}, nil, append(advice.Take(), followJob(name)))
		res.Unfinished = true
		return res.masked(secrets)
	}
}

// runRecovered covers the rendering too, which reads what a guest has said.
func runRecovered(ctx context.Context, s *Service, tool Tool, arguments json.RawMessage, advice *notes.List) (res Result) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic", "tool", tool.Name, "cause", cause, "stack", debug.Stack())
			res = Failure(fmt.Errorf("%s met a fault in sandbox-mcp (%v); the other tools still work", tool.Name, cause))
		}
	}()
	out, err := tool.run(ctx, s, arguments)
	adviseOnWrite(ctx, err)
	s.adviseOnHostDisk(ctx, err)
	return render(out, err, advice.Take())
}

// timeLeft is how long a handler may wait and still answer its caller. It is
// zero once the call has become a job, when nobody is waiting.
func (s *Service) timeLeft(ctx context.Context) time.Duration {
	left := time.Until(ctx.Value(replyByKey{}).(time.Time))
	if left <= 0 {
		return 0
	}
	return max(time.Millisecond, left-min(time.Second, s.Config.ReplyWithin/4))
}

func followJob(name string) string {
	return fmt.Sprintf("It is still running, as job %s. Call `logs` with that name (and `wait`) for the outcome, or `kill` to stop it.", name)
}

// continuing is the reply of a call that has become a job.
type continuing struct {
	Job  string `json:"job"`
	Step string `json:"step,omitempty"`
}

func (c continuing) Text() string { return c.Step }

func render(out Reply, err error, advice []string) (res Result) {
	if err != nil {
		res = Failure(err)
	} else {
		res = Result{Text: out.Text(), Attachments: attachmentsOf(out)}
		if _, plain := out.(Unstructured); !plain {
			res.Structured = structure(out, advice)
		}
	}
	for _, note := range advice {
		res.Text = withLine(res.Text, "Note: "+note)
	}
	return res
}

// withLine adds line to text, on a line of its own.
func withLine(text, line string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text + line
	}
	return text + "\n" + line
}

// structure returns the reply's object, with the notes as one more member.
func structure(out Reply, advice []string) json.RawMessage {
	object, _ := fastjson.Append(nil, out, fastjson.SortMapKeys) // plain data
	if len(advice) == 0 {
		return object
	}
	if object = bytes.TrimSuffix(object, []byte("}")); len(object) > 1 {
		object = append(object, ',')
	}
	object, _ = fastjson.Append(append(object, `"notes":`...), advice, 0)
	return append(object, '}')
}

// Target is the argument that names a sandbox.
type Target struct {
	Sandbox string `arg:"sandbox" default:"default"`
}
