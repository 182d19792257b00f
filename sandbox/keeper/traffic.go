package keeper

import (
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/egress"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
)

// A guest chooses how many connections there are, so what is kept of them is bounded.
const (
	maxContacts     = 512 // the least recent is forgotten
	maxLoggedMinute = 300 // audit events; repeats within the minute are logged once
	maxReported     = 5   // refusals in one result
)

// Contact is the connections to one destination that had one outcome.
type Contact struct {
	egress.Event
	Count int
}

func (c Contact) String() string {
	if c.Port == 0 {
		return c.Host
	}
	return net.JoinHostPort(c.Host, strconv.Itoa(c.Port))
}

type contact struct {
	Contact
	last     moment
	logged   time.Time
	reported bool
}

// moment orders events; zero is before all.
type moment uint64

// traffic is what a guest has reached and been refused.
type traffic struct {
	mu       sync.Mutex
	clock    moment
	contacts []*contact // least recent first
	minute   time.Time
	logged   int // in that minute
}

func (t *traffic) now() moment {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clock++
	return t.clock
}

// add counts an event, and says whether the audit log should have it.
func (t *traffic) add(event egress.Event) (c Contact, log, lastToLog bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := &contact{Contact: Contact{Event: event}}
	if i := slices.IndexFunc(t.contacts, func(c *contact) bool { return c.Event == event }); i >= 0 {
		entry = t.contacts[i]
		t.contacts = slices.Delete(t.contacts, i, i+1)
	} else if len(t.contacts) == maxContacts {
		t.contacts = slices.Delete(t.contacts, 0, 1)
	}
	t.contacts = append(t.contacts, entry)
	entry.Count++
	entry.last, entry.reported = t.clock, false
	if time.Since(t.minute) > time.Minute {
		t.minute, t.logged = time.Now(), 0
	}
	if log = time.Since(entry.logged) > time.Minute && t.logged < maxLoggedMinute; log {
		entry.logged = time.Now()
		t.logged++
	}
	return entry.Contact, log, t.logged == maxLoggedMinute
}

func (k *keeper) recordTraffic(event egress.Event) {
	c, log, last := k.network.traffic.add(event)
	if !log {
		return
	}
	entry := audit.Event{Kind: audit.Refuse, Subject: c.String(), Detail: c.Reason}
	if c.Allowed {
		entry.Kind = audit.Connect
	}
	if last {
		entry.Detail += " (the rest of this minute's connections are not logged)"
	}
	k.log(context.Background(), entry)
}

// reportRefusals adds a note for each refusal since a moment or, for moment zero, each that no result has had.
func (t *traffic) reportRefusals(ctx context.Context, since moment) {
	t.mu.Lock()
	defer t.mu.Unlock()
	told := 0
	for _, c := range t.contacts {
		if c.Allowed || c.last < since || since == 0 && c.reported {
			continue
		}
		c.reported = true
		switch told++; {
		case told > maxReported:
			notes.Addf(ctx, "More connections were refused; `network_info` lists them.")
		case c.Askable:
			notes.Addf(ctx, "The network policy refused %v. If it is needed, call `request_egress` with that host and the reason.", c)
		default:
			notes.Addf(ctx, "The connection to %v was refused: %s.", c, c.Reason)
		}
	}
}

func (k *keeper) listTraffic(context.Context, wire.None) (list []Contact, _ error) {
	t := &k.network.traffic
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.contacts {
		list = append(list, c.Contact)
	}
	return list, nil
}
