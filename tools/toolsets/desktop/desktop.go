// Package desktop is the toolset of a sandbox's screen and browser: screenshot,
// input and browser. Both run as jobs in the sandbox, started when first needed.
// The host speaks their own protocols to them, through packages x11 and devtools.
package desktop

import (
	"context"
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/tools"
)

// Tools returns the toolset.
func Tools() []tools.Tool {
	return []tools.Tool{
		tools.Declare(tools.Tool{Name: "screenshot", Effect: tools.Reads,
			Description: "See the sandbox's screen, or a region of it: the browser, and programs started with DISPLAY=:77."}, screenshot),
		tools.Declare(tools.Tool{Name: "input", Effect: tools.Destroys, OpenWorld: true,
			Description: "Work the mouse and keyboard of the sandbox's screen. In a web page, browser is more exact."}, input),
		tools.Declare(tools.Tool{Name: "browser", Effect: tools.Destroys, OpenWorld: true,
			Description: "Drive Chromium in the sandbox, where localhost is the sandbox: open a page, read its text, console or errors, " +
				"click, fill, evaluate JavaScript, or call DevTools. See it with screenshot."}, browser),
	}
}

// program is a job that serves a port.
type program struct {
	job, script string
	ready       string // what it prints once it serves
	port        int    // the script's first argument
	flag        string // its second
	needs       *program
}

var (
	//go:embed screen.sh
	screenScript string
	//go:embed browser.sh
	browserScript string

	screen   = program{job: "desktop", script: screenScript, ready: "ready\n", port: keeper.DisplayPort}
	chromium = program{job: "desktop-browser", script: browserScript, flag: "--start-maximized", ready: listening, port: keeper.DevToolsPort, needs: &screen}
	// headless renders pages apart, since a tab that the screen does not show is never drawn.
	headless = program{job: "desktop-headless", script: browserScript, flag: "--headless", ready: listening, port: keeper.HeadlessPort}
)

const (
	startPatience = 5 * time.Minute // an emulated VM takes minutes
	listening     = "DevTools listening"
	maxStartLog   = 64 << 10
	// wayOut follows a program's absence.
	wayOut = "Call `install` with packages [\"xvfb\", \"openbox\", \"chromium\", \"fonts-liberation\"], as Debian names them, " +
		"or `create` a sandbox with image \"desktop\""
)

// ensure starts the program unless it serves already, and returns a connection to it.
func (p *program) ensure(ctx context.Context, s *tools.Service, name string) (io.ReadWriteCloser, error) {
	box := s.Sandbox(name, sandbox.Always)
	if err := box.Ready(ctx); err != nil {
		return nil, err
	}
	stream, err := p.dial(ctx, box)
	if err == nil {
		return stream, nil
	}
	if native, _ := s.IsNative(ctx, name); native {
		return nil, err
	}
	if err := p.start(ctx, box); err != nil {
		return nil, err
	}
	if stream, err = p.dial(ctx, box); err != nil {
		return nil, p.explain(err)
	}
	return stream, nil
}

func (p *program) dial(ctx context.Context, box sandbox.Caller) (io.ReadWriteCloser, error) {
	return keeper.Connect.Open(ctx, box, p.port)
}

func (p *program) explain(err error) error {
	return fmt.Errorf("%w. To start afresh, `kill` the job %s", err, p.job)
}

// start returns once the job is ready, whoever started it.
func (p *program) start(ctx context.Context, box sandbox.Caller) error {
	if p.needs != nil {
		if err := p.needs.start(ctx, box); err != nil {
			return err
		}
	}
	running, err := wire.Jobs.Call(ctx, box, wire.None{})
	if err != nil {
		return err
	}
	var notStarted error // no failure if another call was first
	if !slices.Contains(running, p.job) {
		progress.Step(ctx, "Starting the job "+p.job)
		script := fmt.Sprintf("set -- %d %s\n%s", p.port, p.flag, p.script)
		_, notStarted = wire.StartJob.Call(ctx, box, wire.JobRequest{Name: p.job, Command: wire.Command{Script: script, Workdir: "/", User: "0"}})
	}
	job, err := wire.Logs.Call(quiet(ctx), box, wire.LogsRequest{Name: p.job, Until: p.ready, Wait: startPatience, MaxOutput: maxStartLog})
	output, _ := job.Output.Text(maxStartLog)
	switch missing, lacks := strings.CutPrefix(strings.TrimSpace(output), "missing: "); {
	case err == nil && job.Running:
		return nil
	case lacks:
		return fmt.Errorf("the sandbox lacks %.80s. %s", missing, wayOut)
	case err != nil || notStarted != nil:
		return errors.Join(notStarted, err)
	}
	return fmt.Errorf("the job %s ended as it started:\n%s", p.job, strings.ToValidUTF8(output[max(0, len(output)-2000):], ""))
}

// quiet drops the notes of a call that the model did not make.
func quiet(ctx context.Context) context.Context {
	ctx, _ = notes.Collect(ctx)
	return ctx
}

// perSandbox is a value for each sandbox of each project.
type perSandbox[T any] struct {
	mu     sync.Mutex
	values map[state.Key]*T
}

func (p *perSandbox[T]) of(s *tools.Service, in tools.Target) *T {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := state.Key{Project: s.Dir, Name: in.Sandbox}
	if p.values == nil {
		p.values = map[state.Key]*T{}
	}
	if p.values[key] == nil {
		p.values[key] = new(T)
	}
	return p.values[key]
}
