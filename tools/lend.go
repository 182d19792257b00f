package tools

import (
	"context"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/secret"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/internal/wire"
)

// This file lends the core's ways of asking and showing to the optional toolsets.

// Ask puts a question to the person behind the call. Return ErrAsking as it is; any other error means that nobody can be asked.
func Ask(ctx context.Context, q Question) (Answer, error) { return ask(ctx, q) }

// ErrDeclined is the outcome of a call that a person did not allow.
var ErrDeclined = errDeclined

// SecretsOf returns the project's secrets as they were at the start of the call.
func SecretsOf(ctx context.Context) *secret.Set { return secretsOf(ctx) }

// WithHostPath calls use once the guard or a person has allowed a path, and again if its result needs more approvals.
// purpose completes "Let the agent read PATH" for the person.
func (s *Service) WithHostPath(ctx context.Context, path string, access hostpath.Access, purpose string, use func(hostpath.Grant) (transfer.Result, error)) (transfer.Result, error) {
	grant, err := s.grantHostPath(ctx, path, access, purpose)
	if err != nil {
		return transfer.Result{}, err
	}
	return s.withApproval(ctx, &grant.Guard, access, purpose, func() (transfer.Result, error) { return use(grant) })
}

// ExecReply is what exec returns.
type ExecReply struct{ execOutput }

// Text implements Reply.
func (r ExecReply) Text() string { return r.text() }

// ShowExec shapes a command's outcome as exec does.
func (s *Service) ShowExec(ctx context.Context, res wire.ExecResult) ExecReply {
	return ExecReply{s.showExec(ctx, res)}
}

// ShowOutput turns output that may have been cut short into masked text.
func (s *Service) ShowOutput(ctx context.Context, output clip.Output) string {
	return s.showPart(ctx, output)
}

// ShowFile shapes part of a file as read_file does.
func (s *Service) ShowFile(ctx context.Context, path string, offset int, part wire.ReadResult) (Unstructured, error) {
	shown, err := s.showFile(ctx, path, offset, part)
	return Unstructured{shown.content, shown.picture}, err
}
