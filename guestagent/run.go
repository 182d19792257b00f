package guestagent

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
)

// runTable finds a streamed command by its ID.
type runTable struct {
	mu       sync.Mutex
	children map[string]*child
}

func (t *runTable) set(id string, c *child) (remove func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.children == nil {
		t.children = map[string]*child{}
	}
	t.children[id] = c
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.children, id)
	}
}

// get returns nil once the command has ended.
func (t *runTable) get(id string) *child {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.children[id]
}

// run serves the command line: the command lasts as long as its caller.
func (a *agent) run(ctx context.Context, req wire.RunRequest, s *wire.Stream) (int, error) {
	spec, err := a.specFor(req.Command, req.Args)
	if err != nil {
		return 0, err
	}
	accepted := make(chan struct{})
	gated := func(w io.Writer) io.Writer {
		return writerFunc(func(p []byte) (int, error) {
			<-accepted
			return w.Write(p)
		})
	}
	c, err := a.spawnStreamed(spec, req.Terminal, gated(s), gated(s.StderrWriter()))
	if err != nil {
		return 0, err
	}
	defer a.flushSoon()
	defer a.runs.set(req.ID, c)()
	_ = s.Accept() // a caller that has gone is noticed below
	close(accepted)

	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		_, _ = s.WriteTo(c.stdin) // a command need not read its input
		c.stdin.Close()
		_, _ = s.Wait()
	}()
	// While input is backed up, only a write shows that the caller has gone.
	pulse := time.NewTicker(time.Second)
	defer pulse.Stop()
	for running := true; running; {
		select {
		case <-c.Done():
			running = false
		case <-hungUp:
			c.Tag.Kill()
			running = false
		case <-pulse.C:
			if s.Ping() != nil {
				c.Tag.Kill()
			}
		}
	}
	status := c.wait()
	for _, pipe := range c.pipes {
		pipe.Finish()
	}
	a.watchdog.Explain(ctx, status, 0)
	return status, nil
}

func (a *agent) signal(_ context.Context, req wire.KillRequest) (wire.None, error) {
	sig, err := parseSignal(req.Signal)
	if err != nil {
		return wire.None{}, err
	}
	if c := a.runs.get(req.Name); c != nil {
		c.Tag.Signal(sig, 0)
	}
	return wire.None{}, nil
}

func parseSignal(name string) (syscall.Signal, error) {
	if sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); sig != 0 {
		return sig, nil
	}
	if n, err := strconv.Atoi(name); err == nil && n > 0 && n <= 64 {
		return syscall.Signal(n), nil
	}
	return 0, fmt.Errorf("unknown signal %q; use a name such as TERM, INT, HUP or KILL", name)
}
