package vz

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm/template"
)

const identityFile = "identifier"

// throughTemplate starts from a machine that was saved as its agent waited for
// the host, before it had read any disk. After any failure it boots cold.
func (l launch) throughTemplate(ctx context.Context, key template.Key) (m *machine, err error) {
	found, draft := key.Open(ctx)
	attempt, cancel := context.WithTimeout(ctx, template.Patience)
	defer cancel()
	var reject func()
	switch {
	case found != nil:
		defer found.Close()
		if m, err = l.start(attempt, filepath.Join(found.Dir, identityFile), found.Memory.Name()); err == nil {
			err = m.awaitAgent(attempt)
		}
		reject = found.Reject
	case draft != nil:
		defer draft.Close()
		if m, err = l.start(attempt, filepath.Join(draft.Dir, identityFile), ""); err == nil {
			err = m.saveTo(attempt, draft)
		}
		reject = draft.Reject
	default:
		return l.start(ctx, "", "")
	}
	if err == nil {
		return m, nil
	}
	if m != nil {
		m.Stop()
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	reject()
	fmt.Fprintln(os.Stderr, "use a template:", err)
	return l.start(ctx, "", "")
}

// saveTo leaves the machine running, and connected.
func (m *machine) saveTo(ctx context.Context, draft *template.Draft) error {
	probe, err := m.dial(ctx, func() wire.Wake { return wire.Wake{} })
	if err != nil {
		return err
	}
	err = within(ctx, func() error {
		_, _ = probe.Read(make([]byte, 1)) // the agent hangs up, and listens again
		probe.Close()
		if err := errors.Join(os.Remove(draft.Memory.Name()), m.Pause()); err != nil {
			return err
		}
		return errors.Join(m.Save(draft.Memory.Name()), m.Resume())
	})
	if err == nil {
		err = m.awaitAgent(ctx)
	}
	if err == nil {
		err = draft.Commit()
	}
	return err
}

// awaitAgent connects, and waits for the agent's first byte, since its kernel alone could have accepted.
func (m *machine) awaitAgent(ctx context.Context) error {
	stream, err := m.Connect(ctx)
	if err != nil {
		return err
	}
	r := bufio.NewReader(stream)
	m.stream = struct {
		io.Reader
		io.WriteCloser
	}{r, stream}
	return within(ctx, func() error {
		_, err := r.Peek(1)
		return err
	})
}
