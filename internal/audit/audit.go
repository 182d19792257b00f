// Package audit is a project's record of what its sandboxes did: lines of
// JSON, only ever appended, each holding the hash of the line before. Several
// processes write one log. Start from Open.
//
// A guest can make connections without limit, so those have a chain of files
// of their own, and rotating them away costs no other event its place.
package audit

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"sandbox-mcp/internal/secret"
)

const maxSubject = 2000

// Kind is a kind of event.
type Kind string

// The kinds of event.
const (
	Exec     Kind = "exec"
	Job      Kind = "job"
	Install  Kind = "install"
	Clone    Kind = "clone"    // of a git repository
	Connect  Kind = "connect"  // a connection that was allowed
	Refuse   Kind = "refuse"   // and one that was not
	Approval Kind = "approval" // granted or revoked
	Secret   Kind = "secret"   // set or removed; never its value
	Spawn    Kind = "spawn"    // the start of a child
	Files    Kind = "files"    // an upload, download, sync, apply or undo
	Host     Kind = "host"     // a command or a file of the toolset host, allowed or not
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

// IsCommand reports whether the event is something that was run.
func (e Event) IsCommand() bool {
	return e.Kind == Exec || e.Kind == Job || e.Kind == Install || e.Kind == Clone
}

// Masked returns the event with the secrets in its text replaced by their markers.
func (e Event) Masked(secrets *secret.Set) Event {
	e.Subject, e.Detail = secrets.Mask(e.Subject), secrets.Mask(e.Detail)
	return e
}

// Log is safe for concurrent use.
type Log struct{ actions, connections chain }

// Open returns the log in dir, which is made at the first Append.
func Open(dir string) *Log {
	return &Log{
		actions:     chain{stem: filepath.Join(dir, "audit"), maxSize: 8 << 20},
		connections: chain{stem: filepath.Join(dir, "audit-network"), maxSize: 2 << 20},
	}
}

func (l *Log) chains() []*chain { return []*chain{&l.actions, &l.connections} }

// Close releases the files that Append keeps open.
func (l *Log) Close() error { return errors.Join(l.actions.close(), l.connections.close()) }

// Append adds an event, giving it its time and its place in the chain. A long
// text is cut short, so mask secrets first.
func (l *Log) Append(event Event) error {
	c := &l.actions
	if event.Kind == Connect || event.Kind == Refuse {
		c = &l.connections
	}
	event.Subject, event.Detail = shorten(event.Subject), shorten(event.Detail)
	if err := c.append(event); err != nil {
		return fmt.Errorf("write the audit log: %w", err)
	}
	return nil
}

func shorten(text string) string {
	if len(text) > maxSubject {
		return fmt.Sprintf("%s... (%d bytes)", strings.ToValidUTF8(text[:maxSubject], ""), len(text))
	}
	return text
}
