package audit

import (
	"context"
	"errors"
	"time"
)

// Follow calls visit with the newest events that match, up to backlog of them,
// and then with each new one, until visit fails or ctx ends. It calls ready
// once no later event can be missed.
func (l *Log) Follow(ctx context.Context, backlog int, match func(Event) bool, ready func(), visit func(Event) error) error {
	actions, connections := &cursor{chain: &l.actions}, &cursor{chain: &l.connections}
	defer actions.close()
	defer connections.close()
	if err := errors.Join(actions.skipToEnd(), connections.skipToEnd()); err != nil {
		return err
	}
	past, err := l.Recent(ctx, backlog, match)
	if err != nil {
		return err
	}
	ready()
	// What was written after the cursors were placed is both in past and ahead of them.
	type place struct {
		time     time.Time
		previous string
	}
	visited := make(map[place]bool, len(past))
	for _, event := range past {
		visited[place{event.Time, event.Previous}] = true
		if err := visit(event); err != nil {
			return err
		}
	}
	return advance(ctx, actions, connections, true, func(event Event) error {
		if !match(event) || visited[place{event.Time, event.Previous}] {
			return nil
		}
		return visit(event)
	})
}

// skipToEnd passes over the whole lines written so far.
func (c *cursor) skipToEnd() (err error) {
	if err := c.refresh(); err != nil || len(c.files) == 0 {
		return err
	}
	for ; len(c.files) > 1; c.files = c.files[1:] {
		c.files[0].Close()
	}
	_, c.offset, _, err = lastLine(c.files[0].File)
	return err
}
