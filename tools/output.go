package tools

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/secret"
)

type secretsKey struct{}

// SecretsOf returns the project's secrets as they were at the start of the call.
func SecretsOf(ctx context.Context) *secret.Set { return ctx.Value(secretsKey{}).(*secret.Set) }

// show turns a guest's output into text. Every result is masked as a whole in
// the end, but only here is it known where a cut may have split a secret.
func (s *Service) show(ctx context.Context, output clip.Output) string {
	limit := s.Config.MaxOutput
	if secrets := SecretsOf(ctx); !secrets.Empty() {
		if output.Omitted > 0 {
			output.Head, output.Tail = secrets.MaskEnd(output.Head), secrets.MaskStart(output.Tail)
		} else {
			output.Head = []byte(secrets.Mask(string(output.Head)))
		}
		limit *= 8 // a marker may be longer than its secret
	}
	text, replaced := output.Text(limit)
	if replaced {
		notes.Addf(ctx, "NUL bytes and bytes that are not UTF-8 were replaced with \uFFFD; pipe through base64 for the exact bytes.")
	}
	return text
}

// ShowPart is show for a piece of a longer output.
func (s *Service) ShowPart(ctx context.Context, output clip.Output) string {
	secrets := SecretsOf(ctx)
	output.Head, output.Tail = secrets.MaskStart(secrets.MaskEnd(output.Head)), secrets.MaskEnd(output.Tail)
	return s.show(ctx, output)
}

// couldNotFork reports whether output has one of the ways in which programs say that they were refused a process.
func couldNotFork(output string) bool {
	return slices.ContainsFunc([]string{
		"fork: retry:", "fork: Resource temporarily", "Cannot fork", "can't fork", "can't start new thread",
		"failed to create new OS thread", "spawn EAGAIN",
	}, func(words string) bool { return strings.Contains(output, words) }) ||
		strings.Contains(output, "BlockingIOError") && strings.Contains(output, "fork")
}

// adviseOnWrite names the limit behind a tool's failure to write in a sandbox.
func adviseOnWrite(ctx context.Context, err error) {
	if err != nil && strings.Contains(err.Error(), syscall.EFBIG.Error()) {
		notes.Addf(ctx, "The sandbox's disk is full, or the file is larger than it. Delete something, or have a person raise the setting `disk`.")
	}
}

// short bounds a name or a path that comes from a guest.
func short(name string) string {
	text, _ := clip.Clean([]byte(name[:min(len(name), 4096)]))
	return text
}
