package web

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"sandbox-mcp/internal/audit"
)

const (
	eventsType = "text/event-stream"
	maxBacklog = 10000
	heartbeat  = 15 * time.Second // so that proxies keep a quiet stream open
)

// eventQuery is which events a caller wants.
type eventQuery struct {
	sandbox string
	kinds   []string
	backlog int
	after   int64 // an event's id: its time in nanoseconds
}

func parseEventQuery(r *http.Request) (q eventQuery, _ error) {
	query, err := parameters(r, "sandbox", "kind", "tail")
	if err != nil {
		return q, err
	}
	q.sandbox = query.Get("sandbox")
	q.kinds = strings.FieldsFunc(strings.Join(query["kind"], ","), func(r rune) bool { return r == ',' })
	if query.Has("tail") {
		if q.backlog, err = strconv.Atoi(query.Get("tail")); err != nil || q.backlog < 0 || q.backlog > maxBacklog {
			return q, refuse(http.StatusBadRequest, "the parameter `tail` must be a whole number from 0 to %d", maxBacklog)
		}
	}
	if id := r.Header.Get("Last-Event-ID"); id != "" {
		if q.after, err = strconv.ParseInt(id, 10, 64); err != nil {
			return q, refuse(http.StatusBadRequest, "Last-Event-ID must be the id of an event of this stream")
		}
		q.backlog = maxBacklog
	}
	return q, nil
}

func (q eventQuery) matches(e audit.Event) bool {
	return e.Time.UnixNano() > q.after && (q.sandbox == "" || e.Sandbox == q.sandbox) &&
		(len(q.kinds) == 0 || slices.Contains(q.kinds, string(e.Kind)))
}

// streamEvents follows the audit log, which every process of the project writes.
func (s *Server) streamEvents(w http.ResponseWriter, r *http.Request) error {
	q, err := parseEventQuery(r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	response := &stream{mediaType: eventsType, w: w}
	beat := func() {
		for response.send([]byte(":\n\n")) == nil && ctx.Err() == nil {
			select {
			case <-time.After(heartbeat):
			case <-ctx.Done():
			}
		}
	}
	project := s.options.Service.Project
	err = project.Audit().Follow(ctx, q.backlog, q.matches, func() { go beat() }, func(event audit.Event) error {
		secrets, err := project.Secrets().Current() // some may be newer than the event
		if err != nil {
			return err
		}
		return response.send(fmt.Appendf(nil, "id: %d\ndata: %s\n", event.Time.UnixNano(), jsonLine(event.Masked(secrets))))
	})
	if !response.end() {
		return err
	}
	_, _ = fmt.Fprintf(w, "event: error\ndata: %s\n", jsonLine(problem{err.Error()}))
	return nil
}
