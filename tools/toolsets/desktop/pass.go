package desktop

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"html"
	"slices"
	"strings"
	"sync"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets/desktop/devtools"
)

// passage is the session of the action devtools. It stays open between calls,
// because overrides, enabled domains and the ids of nodes all end with a session.
type passage struct {
	mu      sync.Mutex
	tabID   string
	session *devtools.Session
}

var passages perSandbox[passage]

func checkParams(params string) error {
	if params != "" && (!json.Valid([]byte(params)) || strings.TrimSpace(params)[0] != '{') {
		return errors.New("`params` must be a JSON object")
	}
	return nil
}

// pass calls a DevTools method on the tab in front. The result is a line of JSON, and then one for each event since the last call.
func (in browserInput) pass(ctx context.Context, s *tools.Service, b devtools.Browser) (out browserOutput, _ error) {
	tab, err := b.Front(ctx)
	if err != nil {
		return out, err
	}
	p := passages.of(s, in.Target)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.session == nil || p.session.Closed() || p.tabID != tab.ID {
		if p.session != nil {
			p.session.Close()
		}
		if p.session, err = b.Attach(ctx, tab.ID); err != nil {
			return out, err
		}
		p.tabID = tab.ID
	}
	result, err := p.session.Call(ctx, in.Method, json.RawMessage(cmp.Or(in.Params, "{}")))
	if err != nil {
		return out, err
	}
	events, room := p.session.TakeEvents(), s.Config.MaxOutput-len(result)
	var lines []string
	for _, event := range slices.Backward(events) {
		line, _ := json.Marshal(event) // it came as JSON
		if room -= len(line) + 1; room < 0 {
			notes.Addf(ctx, "This leaves out %s.", plural.Of(len(events)-len(lines), "earlier event"))
			break
		}
		lines = append(lines, string(line))
	}
	lines = append(lines, string(result))
	slices.Reverse(lines)
	return browserOutput{URL: tab.URL, Title: html.UnescapeString(tab.Title), Result: strings.Join(lines, "\n")}, nil
}
