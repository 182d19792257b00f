package transfer

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/wire"
)

// Item is a path in a result, fit to show, with what became of it.
type Item struct{ Path, Reason string }

// Items is the first of a list that may be long.
type Items struct {
	First []Item
	Count int
}

const (
	maxItems     = 200
	maxItemBytes = 300
)

func (l *Items) add(name, reason string) {
	if l.Count++; len(l.First) < maxItems {
		l.First = append(l.First, Item{quoted(name[:min(len(name), maxItemBytes)]), quoted(reason)})
	}
}

func (l *Items) addAll(more Items) {
	l.First = append(l.First, more.First[:min(len(more.First), maxItems-len(l.First))]...)
	l.Count += more.Count
}

// Names lists a few of the paths, for a sentence.
func (l Items) Names() string {
	const few = 10
	var names []string
	for _, item := range l.First[:min(len(l.First), few)] {
		names = append(names, item.Path)
	}
	if l.Count > len(names) {
		names = append(names, fmt.Sprintf("and %d more", l.Count-len(names)))
	}
	return strings.Join(names, ", ")
}

// quoted leaves a name alone unless it could pass for more than a name.
func quoted(name string) string {
	if utf8.ValidString(name) && !strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return name
	}
	return strconv.Quote(name)
}

// shortPath is a guest path as a model would write it.
func shortPath(guestPath string) string { return strings.TrimPrefix(guestPath, wire.Workspace+"/") }

// Result is the outcome of a transfer.
type Result struct {
	// Needs, if set, is what a person must approve first. Nothing was done.
	Needs []hostpath.RefusedError `json:",omitempty"`
	// Refused is the first of the skipped paths that an approval would open.
	Refused []string `json:",omitempty"`

	Path                        string // where it went
	Files                       int    // and links
	Bytes                       int64
	SHA256                      string `json:",omitempty"` // of a single file
	Applied, Conflicts, Skipped Items
	Undoable                    bool
}

// skipRefused lists a path that the guard refused.
func (r *Result) skipRefused(name string, refused *hostpath.RefusedError) {
	const maxRefused = 5
	r.Skipped.add(name, refused.Reason)
	if !refused.Final && len(r.Refused) < maxRefused && quoted(refused.Path) == refused.Path {
		r.Refused = append(r.Refused, refused.Path)
	}
}
