package devtools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// entry is a line of the console, before its values are written out.
type entry struct {
	level, where string
	time         float64
	values       []remoteObject
	prefix       string
	realm        int // the frame's context, to which the values belong
}

// Console returns the document's newest messages, oldest first, that fit in about size bytes,
// and the number left out. The browser keeps them, so they include those from before this session.
func (p *Page) Console(ctx context.Context, onlyErrors bool, size int) (lines []string, omitted int, _ error) {
	follow := p.onEvent
	var entries []entry
	stored := 0
	p.onEvent = func(e Event) error {
		if entry, ok := readEntry(e); ok && (!onlyErrors || entry.level == "error") {
			if stored += e.size(); stored > maxMessage {
				return fmt.Errorf("the console holds more than %d MiB; evaluate console.clear()", maxMessage>>20)
			}
			entries = append(entries, entry)
		}
		return follow(e)
	}
	err := cmp.Or(do(ctx, p.Session, "Log.enable", params{}), do(ctx, p.Session, "Runtime.enable", params{}))
	if p.onEvent = follow; err != nil {
		return nil, 0, err
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.time, b.time) })
	p.expandAll(ctx, entries, size)
	for _, e := range slices.Backward(entries) {
		if size <= 0 {
			break
		}
		line := e.String()
		lines, size = append(lines, line), size-len(line)-1
	}
	slices.Reverse(lines)
	return lines, len(entries) - len(lines), context.Cause(ctx)
}

func (p *Page) expandAll(ctx context.Context, entries []entry, size int) {
	realms := map[int][]*remoteObject{}
	for _, e := range slices.Backward(entries) {
		for i := range e.values {
			realms[e.realm] = append(realms[e.realm], &e.values[i])
		}
	}
	for _, values := range realms {
		_ = p.expand(ctx, size, values...) // its frame may have gone
	}
}

func readEntry(e Event) (_ entry, ok bool) {
	var m struct {
		Type               string
		ExecutionContextID int
		Args               []remoteObject
		Timestamp          float64
		ExceptionDetails   scriptError
		Entry              struct {
			Level, Text, URL string
			Timestamp        float64
		}
	}
	if json.Unmarshal(e.Params, &m) != nil {
		return entry{}, false
	}
	switch e.Method {
	case "Runtime.consoleAPICalled":
		if m.Type == "assert" {
			return entry{level: "error", time: m.Timestamp, prefix: "Assertion failed:", values: m.Args, realm: m.ExecutionContextID}, true
		}
		return entry{level: m.Type, time: m.Timestamp, values: m.Args, realm: m.ExecutionContextID}, m.Type != "endGroup"
	case "Runtime.exceptionThrown":
		thrown := entry{level: "error", time: m.Timestamp, prefix: m.ExceptionDetails.Text, realm: m.ExceptionDetails.ExecutionContextID}
		if m.ExceptionDetails.URL != "" {
			thrown.where = fmt.Sprintf("%s:%d", m.ExceptionDetails.URL, m.ExceptionDetails.LineNumber+1)
		}
		if value := m.ExceptionDetails.Exception; value != nil {
			thrown.values = []remoteObject{*value}
		}
		return thrown, true
	case "Log.entryAdded":
		return entry{level: m.Entry.Level, time: m.Entry.Timestamp, prefix: m.Entry.Text, where: m.Entry.URL}, m.Entry.Level != "verbose"
	}
	return entry{}, false
}

func (e entry) String() string {
	words := []string{"[" + e.level + "]", e.prefix}
	for _, value := range e.values {
		words = append(words, value.String())
	}
	if e.where != "" && !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, e.where) }) {
		words = append(words, "("+e.where+")")
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}
