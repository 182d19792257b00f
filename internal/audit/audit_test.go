package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// readChain returns every event, oldest first, having checked each one's hash of the line before.
func readChain(t *testing.T, l *Log) (events []Event) {
	t.Helper()
	previous := ""
	for age := maxFiles - 1; age >= 0; age-- {
		data, _ := os.ReadFile(l.path(age)) // a missing file shows in the count
		for line := range bytes.Lines(data) {
			var event Event
			if err := json.Unmarshal(line, &event); err != nil || event.Previous != previous {
				t.Fatalf("event %d follows %q, want %q (%v)", len(events), event.Previous, previous, err)
			}
			previous = fmt.Sprintf("%x", sha256.Sum256(line[:len(line)-1]))
			events = append(events, event)
		}
	}
	return events
}

func TestWritersKeepOneChainAcrossRotation(t *testing.T) {
	const writers, each = 4, 100
	longest := strings.Repeat("\x01", 2*maxSubject) // every byte is escaped, so the file fills soon
	dir := t.TempDir()
	var all sync.WaitGroup
	for writer := range writers {
		all.Go(func() {
			l := Open(dir) // with a descriptor of its own, as another process has
			for i := range each {
				if err := l.Append(Event{Sandbox: strconv.Itoa(writer), Subject: longest, Detail: longest, ExitCode: &i}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	l := Open(dir)
	if _, err := os.Stat(l.path(1)); err != nil {
		t.Fatalf("the log was not rotated: %v", err)
	}
	if got := len(readChain(t, l)); got != writers*each {
		t.Errorf("the log has %d events, want %d", got, writers*each)
	}

	recent, err := l.Recent(t.Context(), each-1, func(e Event) bool { return e.Sandbox == "0" })
	var got, want []int
	for _, event := range recent {
		got = append(got, *event.ExitCode)
	}
	for i := 1; i < each; i++ {
		want = append(want, i)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("one writer's recent events are %v (%v), want %v", got, err, want)
	}
}
