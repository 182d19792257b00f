package audit

import (
	"context"
	"encoding/json"
	"fmt"
)

// Verify checks that every line holds the hash of the one before, and returns
// how many events there are. Its error names the file and line where the chain
// breaks. No line vouches for the last, and the hashes have no key: this finds
// damage and careless edits, not a log that was cut short or written anew.
func (l *Log) Verify(ctx context.Context) (events int, _ error) {
	for _, c := range l.chains() {
		n, err := c.verify(ctx)
		if events += n; err != nil {
			return events, err
		}
	}
	return events, nil
}

func (c *chain) verify(ctx context.Context) (events int, _ error) {
	lines := &cursor{chain: c}
	defer lines.close()
	if err := lines.refresh(); err != nil {
		return 0, err
	}
	for previous := ""; ctx.Err() == nil; events++ {
		line, err := lines.next()
		if line == nil {
			return events, err
		}
		var event Event
		var fault string
		switch {
		case json.Unmarshal(line, &event) != nil:
			fault = "it is not an event"
		case event.Previous == previous, events == 0 && lines.trimmed:
			previous = hash(line)
			continue
		case events == 0:
			fault = "the lines before it are missing"
		default:
			fault = "it does not follow the line before, so one of the two was changed, or lines were added or removed"
		}
		return events, fmt.Errorf("the audit log's chain breaks at %s, line %d: %s", lines.files[0].Name(), lines.line, fault)
	}
	return events, ctx.Err()
}
