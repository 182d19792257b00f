// Package notes collects the advice that accompanies a result. The collector
// travels in the call's context, across processes too, so any layer can add to it.
package notes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Some notes come from a guest, so their number and length are bounded.
const (
	maxNotes  = 16
	maxLength = 2000
)

// List is the notes of one call.
type List struct {
	mu    sync.Mutex
	notes []string
}

type key struct{}

// Collect returns a context whose notes go to a new list.
func Collect(ctx context.Context) (context.Context, *List) {
	list := &List{}
	return context.WithValue(ctx, key{}, list), list
}

// Addf adds a note to the context's list, if it has one. Repeats are dropped.
func Addf(ctx context.Context, format string, args ...any) {
	list, ok := ctx.Value(key{}).(*List)
	if !ok {
		return
	}
	note := fmt.Sprintf(format, args...)
	note = strings.ToValidUTF8(strings.Clone(note[:min(len(note), maxLength)]), "")
	list.mu.Lock()
	defer list.mu.Unlock()
	if len(list.notes) < maxNotes && !slices.Contains(list.notes, note) {
		list.notes = append(list.notes, note)
	}
}

// Take returns the notes so far and empties the list.
func (l *List) Take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	notes := l.notes
	l.notes = nil
	return notes
}
