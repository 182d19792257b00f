package keeper

import (
	"context"
	"slices"
	"sync"
	"time"

	"sandbox-mcp/internal/wire"
)

// What an onlooker may ask. None of it counts as use of the sandbox.
const (
	// Underway lists the commands that calls are waiting for, oldest first.
	Underway wire.Op[wire.None, []Unfinished] = "underway"
	// PeekLogs is wire.Logs without the waiting.
	PeekLogs wire.Op[wire.LogsRequest, wire.JobResult] = "peek-logs"
	// PeekCheck is Check.
	PeekCheck wire.Op[wire.Destination, Verdict] = "peek-check"
)

func (k *keeper) onlookerRoutes(m *wire.Mux) {
	Underway.Handle(m, tracked(k, false, k.listUnderway))
	PeekCheck.Handle(m, tracked(k, false, k.check))
	PeekLogs.Handle(m, tracked(k, false, func(ctx context.Context, req wire.LogsRequest) (wire.JobResult, error) {
		req.Wait, req.Until = 0, ""
		return wire.Logs.Call(ctx, k.guest, req)
	}))
}

// Unfinished is a command that has not ended, and so is not in the audit log yet.
type Unfinished struct {
	Text    string    `json:"command"`
	Started time.Time `json:"started"`
}

type underway struct {
	mu       sync.Mutex
	commands []*Unfinished
}

func (u *underway) add(text string) (remove func()) {
	command := &Unfinished{text, time.Now()}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.commands = append(u.commands, command)
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.commands = slices.DeleteFunc(u.commands, func(c *Unfinished) bool { return c == command })
	}
}

func (k *keeper) listUnderway(context.Context, wire.None) (list []Unfinished, _ error) {
	const maxCommands, maxLength = 64, 2000
	k.underway.mu.Lock()
	commands := slices.Clone(k.underway.commands[:min(len(k.underway.commands), maxCommands)])
	k.underway.mu.Unlock()
	for _, c := range commands {
		text := k.secrets.mask(c.Text) // before a cut can split a secret
		list = append(list, Unfinished{text[:min(len(text), maxLength)], c.Started.UTC()})
	}
	return list, nil
}
