// Package host is the toolset that reaches outside the sandboxes: commands that
// a person has approved, and files behind the path guard. Each use and each
// refusal goes into the audit log.
package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/state"
	"sandbox-mcp/tools"
)

// Tools returns the toolset.
func Tools() []tools.Tool {
	return []tools.Tool{
		tools.Declare(tools.Tool{Name: "host_exec", Effect: tools.Destroys, OpenWorld: true,
			Description: "Run a program on the user's own machine, outside the sandbox and with no shell. The user must approve it; prefer exec."}, execute),
		tools.Declare(tools.Tool{Name: "host_file_read", Effect: tools.Reads,
			Description: "Read a text file or a picture on the user's machine. Relative paths start at the project directory."}, readFile),
		tools.Declare(tools.Tool{Name: "host_file_write", Effect: tools.Destroys, Idempotent: true,
			Description: "Create or replace a file on the user's machine, making its folders. The user can undo it."}, writeFile),
		tools.Declare(tools.Tool{Name: "host_file_list", Effect: tools.Reads,
			Description: "List a folder on the user's machine."}, listFolder),
		tools.Declare(tools.Tool{Name: "list_host_access", Effect: tools.Reads,
			Description: "List the paths and commands on the user's machine that need no further approval."}, listAccess),
	}
}

// record masks an event and appends it to the audit log.
func record(ctx context.Context, s *tools.Service, event audit.Event) error {
	event.Kind = audit.Host
	log := s.Audit()
	defer log.Close()
	return log.Append(event.Masked(tools.SecretsOf(ctx)))
}

// recordOutcome is record for what has happened already. A call that waits for an answer has no outcome yet.
func recordOutcome(ctx context.Context, s *tools.Service, event audit.Event, failure error) {
	if errors.Is(failure, tools.ErrAsking) {
		return
	}
	if failure != nil {
		cause, _, _ := strings.Cut(failure.Error(), "\n")
		event.ExitCode, event.Detail = nil, "failed: "+cause
	}
	if err := record(ctx, s, event); err != nil {
		notes.Addf(ctx, "This call is missing from the audit log: %v.", err)
	}
}

type accessOutput struct {
	Project  string   `json:"project"`
	Paths    []string `json:"paths"`
	Denied   []string `json:"denied"`
	Commands []string `json:"commands"`
}

func (o accessOutput) Text() string {
	list := func(lines []string) string {
		if len(lines) == 0 {
			return " none"
		}
		return "\n  " + strings.Join(lines, "\n  ")
	}
	return fmt.Sprintf("Paths to read and write, apart from secrets and files that make the host run code:%s\nDenied, besides the built-in list (~/.ssh, ~/.aws, ...):%s\n"+
		"Commands, where * is a plain name (never an option) and ... is any number of those:%s\nAnything else asks the user.",
		list(o.Paths), list(o.Denied), list(o.Commands))
}

func listAccess(ctx context.Context, s *tools.Service, _ struct{}) (accessOutput, error) {
	guard, err := s.Guard(ctx)
	if err != nil {
		return accessOutput{}, err
	}
	commands, err := s.Approved(ctx, state.CommandApproval)
	recordOutcome(ctx, s, audit.Event{Subject: "list access"}, err)
	return accessOutput{s.Dir, slices.Concat([]string{s.Dir}, guard.Roots, guard.Approved), append([]string{}, guard.Denied...), append([]string{}, commands...)}, err
}
