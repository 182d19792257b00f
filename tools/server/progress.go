package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"sandbox-mcp/internal/progress"
)

// A quick call sends no progress. A slow one sends what is new at each tick, and a heartbeat when nothing is.
const (
	progressTick      = 200 * time.Millisecond
	progressHeartbeat = 2 * time.Second
)

// notifier turns a call's updates into notifications, whose number must always grow.
type notifier struct {
	mu       sync.Mutex
	timer    *time.Timer // nil once stopped
	latest   progress.Update
	sent     progress.Update
	sentAt   time.Time
	base     float64 // what earlier steps came to
	progress float64
}

// startProgress returns a nil report if the client wants none.
func startProgress(ctx context.Context, req *mcp.CallToolRequest) (report func(progress.Update), stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil, func() {}
	}
	started := time.Now()
	n := &notifier{sentAt: started}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.timer = time.AfterFunc(progressTick, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.timer == nil {
			return
		}
		if params := n.next(started); params != nil {
			params.ProgressToken = token
			_ = req.Session.NotifyProgress(ctx, params) // the call's own reply meets the same failure
		}
		n.timer.Reset(progressTick)
	})
	return n.report, n.stop
}

func (n *notifier) report(u progress.Update) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.latest = u
}

func (n *notifier) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.timer.Stop()
	n.timer = nil
}

func (n *notifier) next(started time.Time) *mcp.ProgressNotificationParams {
	u := n.latest
	params := &mcp.ProgressNotificationParams{Message: u.String()}
	switch {
	case u.Message != n.sent.Message:
		n.base = n.progress
	case u != n.sent:
	case time.Since(n.sentAt) < progressHeartbeat:
		return nil
	default:
		params.Message = fmt.Sprintf("Still working after %v", time.Since(started).Round(time.Second))
	}
	n.progress = max(n.progress+1, n.base+float64(u.Done))
	if params.Progress = n.progress; u.Total > 0 {
		params.Total = max(n.progress, n.base+float64(u.Total))
	}
	n.sent, n.sentAt = u, time.Now()
	return params
}
