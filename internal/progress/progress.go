// Package progress carries a reporter in a context, so that long work deep in
// a call can say how far it is without knowing who listens.
package progress

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"
)

// Update is the state of one step. Total is zero when the size is unknown.
type Update struct {
	Message     string
	Done, Total int64 // bytes
}

func (u Update) String() string {
	const mb = 1 << 20
	switch {
	case u.Total > 0:
		return fmt.Sprintf("%s: %.1f of %.1f MB", u.Message, float64(u.Done)/mb, float64(u.Total)/mb)
	case u.Done > 0:
		return fmt.Sprintf("%s: %.1f MB", u.Message, float64(u.Done)/mb)
	default:
		return u.Message
	}
}

type key struct{}

// With returns a context whose updates go to report, which must be safe for
// concurrent use and must not block.
func With(ctx context.Context, report func(Update)) context.Context {
	return context.WithValue(ctx, key{}, report)
}

// Report passes u to the context's reporter, if it has one.
func Report(ctx context.Context, u Update) {
	if report, ok := ctx.Value(key{}).(func(Update)); ok {
		report(u)
	}
}

// Step reports a step that has no size.
func Step(ctx context.Context, message string) { Report(ctx, Update{Message: message}) }

// Meter reports the bytes of one step a few times a second. It is safe for concurrent use.
type Meter struct {
	ctx context.Context

	mu       sync.Mutex
	update   Update
	reported time.Time
}

// NewMeter starts a step of total bytes, or zero if that is unknown.
func NewMeter(ctx context.Context, message string, total int64) *Meter {
	return &Meter{ctx: ctx, update: Update{Message: message, Total: total}}
}

func (m *Meter) add(bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.update.Done += int64(bytes)
	if bytes > 0 && m.update.Done == m.update.Total || time.Since(m.reported) > 200*time.Millisecond {
		m.reported = time.Now()
		Report(m.ctx, m.update)
	}
}

// Reader counts what is read from r, and fails once the meter's context is done.
func (m *Meter) Reader(r io.Reader) io.Reader { return &reader{m, r} }

// Reader is a Meter's Reader for a step that has only one.
func Reader(ctx context.Context, r io.Reader, message string, total int64) io.Reader {
	return NewMeter(ctx, message, total).Reader(r)
}

type reader struct {
	meter *Meter
	from  io.Reader
}

func (r *reader) Read(p []byte) (int, error) {
	if err := r.meter.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.from.Read(p)
	r.meter.add(n)
	return n, err
}
