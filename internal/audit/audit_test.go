package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// readChain returns every event, oldest first, having checked each one's hash of the line before.
func readChain(t *testing.T, l *Log) (events []Event) {
	t.Helper()
	previous := ""
	for age := maxFiles - 1; age >= 0; age-- {
		data, _ := os.ReadFile(l.actions.path(age)) // a missing file shows in the count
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
	if _, err := os.Stat(l.actions.path(1)); err != nil {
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

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openSmall returns a log whose files hold four short events each.
func openSmall(t *testing.T, dir string) *Log {
	l := Open(dir)
	l.actions.maxSize, l.connections.maxSize = 500, 500
	t.Cleanup(func() { check(t, l.Close()) })
	return l
}

// add appends events whose subjects are the numbers from up to to.
func add(t *testing.T, l *Log, kind Kind, from, to int) {
	t.Helper()
	for i := from; i < to; i++ {
		check(t, l.Append(Event{Kind: kind, Subject: strconv.Itoa(i)}))
	}
}

func wantSubjects(t *testing.T, events []Event, from, to int) {
	t.Helper()
	var got, want []string
	for _, event := range events {
		got = append(got, event.Subject)
	}
	for i := from; i < to; i++ {
		want = append(want, strconv.Itoa(i))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the events %v, want %v", got, want)
	}
}

func TestVerifyNamesTheBreak(t *testing.T) {
	edit := func(old, with string) func([]string) []string {
		return func(lines []string) []string {
			return strings.SplitAfter(strings.Replace(strings.Join(lines, ""), old, with, 1), "\n")
		}
	}
	for name, c := range map[string]struct {
		file   string
		change func([]string) []string
		want   string
	}{
		"edited":             {"audit.1.jsonl", edit(`"5"`, `"x"`), "audit.1.jsonl, line 3"},
		"edited at the end":  {"audit.1.jsonl", edit(`"7"`, `"x"`), "audit.jsonl, line 1"},
		"no longer an event": {"audit.jsonl", edit(`"9"`, `"9`), "audit.jsonl, line 2"},
		"first line removed": {"audit.2.jsonl", func(l []string) []string { return l[1:] }, "audit.2.jsonl, line 1"},
		"file emptied":       {"audit.1.jsonl", func([]string) []string { return nil }, "audit.jsonl, line 1"},
		"a connection":       {"audit-network.jsonl", edit("refuse", "connect"), "audit-network.jsonl, line 2"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := openSmall(t, dir)
			add(t, l, Exec, 0, 10)
			add(t, l, Refuse, 10, 12)
			if n, err := l.Verify(t.Context()); n != 12 || err != nil {
				t.Fatalf("the untouched log has %d events (%v)", n, err)
			}
			path := filepath.Join(dir, c.file)
			data, err := os.ReadFile(path)
			check(t, err)
			check(t, os.WriteFile(path, []byte(strings.Join(c.change(strings.SplitAfter(string(data), "\n")), "")), 0o600))
			if _, err := l.Verify(t.Context()); err == nil || !strings.Contains(err.Error(), c.want+":") {
				t.Errorf("got %v, want %s", err, c.want)
			}
		})
	}
}

func TestATornLineCostsNoOtherEvent(t *testing.T) {
	for _, torn := range []string{`{"time":"20`, strings.Repeat("\x00", 100<<10)} {
		for before := range 6 { // in an empty file, a full one, and after a rotation
			l := openSmall(t, t.TempDir())
			add(t, l, Exec, 0, before)
			f, err := os.OpenFile(l.actions.path(0), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
			check(t, err)
			_, err = f.WriteString(torn)
			check(t, errors.Join(err, f.Close()))
			if n, err := l.Verify(t.Context()); n != before || err != nil {
				t.Errorf("verified %d of %d events (%v)", n, before, err)
			}
			add(t, l, Exec, before, before+2)
			wantSubjects(t, readChain(t, l), 0, before+2)
		}
	}
}

func TestAFloodOfConnectionsSparesTheCommands(t *testing.T) {
	l := openSmall(t, t.TempDir())
	add(t, l, Install, 0, 1)
	add(t, l, Clone, 1, 2)
	add(t, l, Refuse, 2, 100)
	commands, err := l.Recent(t.Context(), 20, Event.IsCommand)
	check(t, err)
	wantSubjects(t, commands, 0, 2)
	if n, err := l.Verify(t.Context()); n > 2+4*maxFiles || err != nil {
		t.Errorf("%d events are kept (%v)", n, err)
	}
}

func TestFollowingCrossesRotationsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := openSmall(t, t.TempDir())
		mixed := func(from, to int) {
			for i := from; i < to; i++ {
				add(t, l, []Kind{Exec, Connect, Job}[i%3], i, i+1)
				time.Sleep(time.Microsecond)
			}
		}
		mixed(0, 10)
		ctx, cancel := context.WithCancel(t.Context())
		var seen []Event
		done := make(chan error)
		go func() {
			done <- l.Read(ctx, true, func(e Event) error {
				seen = append(seen, e)
				return nil
			})
		}()
		for from := 10; from < 100; from += 15 {
			synctest.Wait()
			mixed(from, from+15)
			time.Sleep(pollInterval)
		}
		synctest.Wait()
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("following ended with %v", err)
		}
		wantSubjects(t, seen, 0, 100)
		recent, err := l.Recent(t.Context(), 5, func(Event) bool { return true })
		check(t, err)
		wantSubjects(t, recent, 95, 100)
	})
}

func BenchmarkAppend(b *testing.B) {
	l := Open(b.TempDir())
	defer l.Close()
	for b.Loop() {
		if err := l.Append(Event{Kind: Exec, Sandbox: "default", Subject: "go test ./..."}); err != nil {
			b.Fatal(err)
		}
	}
}
