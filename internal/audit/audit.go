// Package audit is a project's record of what its sandboxes did: lines of
// JSON, only ever appended, each holding the hash of the line before. Several
// processes write one log. Start from Open.
package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxFileSize = 8 << 20
	maxFiles    = 4 // the current one included
	maxSubject  = 2000
	maxLine     = 32 << 10 // a subject with every byte escaped, and the rest
)

// Kind is a kind of event.
type Kind string

// The kinds of event.
const (
	Exec Kind = "exec"
	Job  Kind = "job"
)

// Event is one line of the log. It is a stored format.
type Event struct {
	Time       time.Time `json:"time"`
	Sandbox    string    `json:"sandbox,omitempty"`
	Kind       Kind      `json:"kind"`
	Subject    string    `json:"subject"` // the command, host or path
	Detail     string    `json:"detail,omitempty"`
	ExitCode   *int      `json:"exit_code,omitempty"`
	DurationMS float64   `json:"duration_ms,omitempty"`
	Previous   string    `json:"previous"` // SHA-256 of the line before
}

// Log is safe for concurrent use.
type Log struct {
	dir string

	mu   sync.Mutex
	file *os.File
	size int64 // of file after our last write
	last string
}

// Open returns the log in dir, which is made at the first Append.
func Open(dir string) *Log { return &Log{dir: dir} }

// path is the current file for age 0, and the ones before it.
func (l *Log) path(age int) string {
	if age == 0 {
		return filepath.Join(l.dir, "audit.jsonl")
	}
	return filepath.Join(l.dir, fmt.Sprintf("audit.%d.jsonl", age))
}

func hash(line []byte) string {
	sum := sha256.Sum256(bytes.TrimSuffix(line, []byte("\n")))
	return hex.EncodeToString(sum[:])
}

func shorten(text string) string {
	if len(text) > maxSubject {
		return fmt.Sprintf("%s... (%d bytes)", strings.ToValidUTF8(text[:maxSubject], ""), len(text))
	}
	return text
}

// Append adds an event, giving it its time and its place in the chain.
func (l *Log) Append(event Event) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.lockCurrent(); err != nil {
		return fmt.Errorf("write the audit log: %w", err)
	}
	defer l.flock(unix.LOCK_UN) //nolint:errcheck // a descriptor that took the lock can drop it
	event.Time, event.Previous = time.Now().UTC(), l.last
	event.Subject, event.Detail = shorten(event.Subject), shorten(event.Detail)
	line, _ := json.Marshal(event) // plain data
	line = append(line, '\n')
	if _, err := l.file.Write(line); err != nil {
		return errors.Join(fmt.Errorf("write the audit log: %w", err), l.file.Truncate(l.size))
	}
	l.size, l.last = l.size+int64(len(line)), hash(line)
	return nil
}

func (l *Log) flock(how int) (err error) {
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(l.file.Fd()), how)
	}
	return err
}

// lockCurrent leaves file open and locked on a file with room, and last up to date.
func (l *Log) lockCurrent() (err error) {
	for {
		if l.file == nil {
			if err := os.MkdirAll(l.dir, 0o700); err != nil {
				return err
			}
			if l.file, err = os.OpenFile(l.path(0), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
				return err
			}
			l.size = -1
		}
		var stat unix.Stat_t
		if err = errors.Join(l.flock(unix.LOCK_EX), unix.Fstat(int(l.file.Fd()), &stat)); err == nil && stat.Nlink > 0 {
			if stat.Size < maxFileSize {
				if stat.Size != l.size { // another process has written
					l.size, l.last = stat.Size, l.lastHash()
				}
				return nil
			}
			err = l.rotate()
		}
		l.file.Close()
		if l.file = nil; err != nil {
			return err
		}
	}
}

// rotate moves the full file aside, unless another process has.
func (l *Log) rotate() error {
	ours, _ := l.file.Stat()
	if current, _ := os.Stat(l.path(0)); !os.SameFile(ours, current) {
		return nil
	}
	for age := maxFiles - 1; age > 0; age-- {
		if err := os.Rename(l.path(age-1), l.path(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (l *Log) lastHash() string {
	for age := range 2 {
		f, err := os.Open(l.path(age))
		if err != nil {
			continue
		}
		size, _ := f.Seek(0, io.SeekEnd)
		tail := make([]byte, min(size, maxLine))
		n, _ := f.ReadAt(tail, size-int64(len(tail)))
		f.Close()
		if tail = bytes.TrimSuffix(tail[:n], []byte("\n")); len(tail) > 0 {
			return hash(tail[bytes.LastIndexByte(tail, '\n')+1:])
		}
	}
	return ""
}

// Recent returns the newest events that match, up to limit, oldest first.
func (l *Log) Recent(ctx context.Context, limit int, match func(Event) bool) (events []Event, _ error) {
	for age := 0; age < maxFiles && len(events) < limit; age++ {
		data, err := os.ReadFile(l.path(age))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for len(data) > 0 && len(events) < limit && ctx.Err() == nil {
			start := bytes.LastIndexByte(data[:len(data)-1], '\n') + 1
			var event Event
			if json.Unmarshal(data[start:], &event) == nil && match(event) {
				events = append(events, event)
			}
			data = data[:start]
		}
	}
	slices.Reverse(events)
	return events, ctx.Err()
}

// IsCommand reports whether the event is something that was run.
func (e Event) IsCommand() bool { return e.Kind == Exec || e.Kind == Job }
