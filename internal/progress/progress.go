// Package progress carries a reporter in a context, so that long work deep in
// a call can say how far it is without knowing who listens.
package progress

import (
	"context"
	"fmt"
	"io"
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

// Reader reports the bytes read from r a few times a second, and fails once
// ctx is done.
func Reader(ctx context.Context, r io.Reader, message string, total int64) io.Reader {
	return &reader{ctx: ctx, r: r, update: Update{Message: message, Total: total}}
}

type reader struct {
	ctx      context.Context
	r        io.Reader
	update   Update
	reported time.Time
}

func (r *reader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.r.Read(p)
	r.update.Done += int64(n)
	if (n > 0 && r.update.Done == r.update.Total) || time.Since(r.reported) > 200*time.Millisecond {
		r.reported = time.Now()
		Report(r.ctx, r.update)
	}
	return n, err
}
