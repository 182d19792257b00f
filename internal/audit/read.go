package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

const pollInterval = 100 * time.Millisecond

// Recent returns the newest events that match, up to limit, oldest first.
func (l *Log) Recent(ctx context.Context, limit int, match func(Event) bool) (events []Event, _ error) {
	for _, c := range l.chains() {
		found, err := c.recent(ctx, limit, match)
		if err != nil {
			return nil, err
		}
		events = append(events, found...)
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events[len(events)-min(len(events), max(limit, 0)):], nil
}

func (c *chain) recent(ctx context.Context, limit int, match func(Event) bool) (events []Event, _ error) {
	for age := 0; age < maxFiles && len(events) < limit; age++ {
		data, err := os.ReadFile(c.path(age))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for len(data) > 0 && len(events) < limit && ctx.Err() == nil {
			start := bytes.LastIndexByte(data[:len(data)-1], '\n') + 1
			var event Event
			if json.Unmarshal(data[start:], &event) == nil && match(event) {
				events = append(events, event)
			}
			data = data[:start]
		}
	}
	slices.Reverse(events)
	return events, ctx.Err()
}

// Read calls visit with every event, oldest first, until visit fails. With
// follow it then waits for new ones until ctx ends. It passes over a line that
// is no event, which Verify reports.
func (l *Log) Read(ctx context.Context, follow bool, visit func(Event) error) error {
	actions, connections := &cursor{chain: &l.actions}, &cursor{chain: &l.connections}
	defer actions.close()
	defer connections.close()
	return advance(ctx, actions, connections, follow, visit)
}

// advance visits what is ahead of both cursors.
func advance(ctx context.Context, actions, connections *cursor, follow bool, visit func(Event) error) error {
	for {
		if err := errors.Join(actions.refresh(), connections.refresh()); err != nil {
			return err
		}
		if err := merge(ctx, actions, connections, visit); err != nil || !follow {
			return err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// merge visits the events of two cursors in order of time.
func merge(ctx context.Context, a, b *cursor, visit func(Event) error) error {
	first, errA := a.nextEvent()
	second, errB := b.nextEvent()
	err := errors.Join(errA, errB)
	for err == nil && (first != nil || second != nil) {
		if first == nil || second != nil && second.Time.Before(first.Time) {
			a, first, b, second = b, second, a, first
		}
		if err = ctx.Err(); err == nil {
			err = visit(*first)
		}
		if err == nil {
			first, err = a.nextEvent()
		}
	}
	return err
}

// nextEvent returns nil if there is none so far.
func (c *cursor) nextEvent() (*Event, error) {
	for {
		line, err := c.next()
		if line == nil {
			return nil, err
		}
		if event := new(Event); json.Unmarshal(line, event) == nil {
			return event, nil
		}
	}
}
