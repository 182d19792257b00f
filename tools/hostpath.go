package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/state"
)

// openHostPath opens a path that a model gave, once the guard or a person has allowed it.
// purpose completes "Let the model read PATH" for the person, as in "to build an image".
func (s *Service) openHostPath(ctx context.Context, path string, access hostpath.Access, purpose string) (*hostpath.Place, error) {
	grant, err := s.grantHostPath(ctx, path, access, purpose)
	if err != nil {
		return nil, err
	}
	return grant.Open()
}

// grantHostPath is openHostPath for a path that the keeper will open.
func (s *Service) grantHostPath(ctx context.Context, path string, access hostpath.Access, purpose string) (grant hostpath.Grant, err error) {
	grant.Access = access
	if grant.Guard, err = s.Guard(ctx); err != nil {
		return grant, err
	}
	if grant.Path, err = grant.Guard.Resolve(path); err != nil {
		return grant, err
	}
	refused := grant.Guard.Rules().Check(grant.Path, access)
	switch {
	case refused == nil:
		return grant, nil
	case refused.Final:
		return grant, refused
	default:
		grant.Guard, err = s.approvePaths(ctx, grant.Guard, []hostpath.RefusedError{*refused}, access, purpose)
		return grant, err
	}
}

// ErrDeclined is the outcome of a call that a person did not allow.
var ErrDeclined = errors.New("the user did not allow it; do not ask again")

// WithHostPath calls use with a path that is allowed as for openHostPath, and again if its result needs more approvals.
func (s *Service) WithHostPath(ctx context.Context, path string, access hostpath.Access, purpose string, use func(hostpath.Grant) (transfer.Result, error)) (transfer.Result, error) {
	grant, err := s.grantHostPath(ctx, path, access, purpose)
	if err != nil {
		return transfer.Result{}, err
	}
	return s.withApproval(ctx, &grant.Guard, access, purpose, func() (transfer.Result, error) { return use(grant) })
}

// withApproval repeats a call that needed approvals, once they are in the guard that it uses.
func (s *Service) withApproval(ctx context.Context, guard *hostpath.Guard, access hostpath.Access, purpose string, call func() (transfer.Result, error)) (transfer.Result, error) {
	res, err := call()
	if err != nil || len(res.Needs) == 0 {
		return res, err
	}
	if *guard, err = s.approvePaths(ctx, *guard, res.Needs, access, purpose); err != nil {
		return res, err
	}
	if res, err = call(); err == nil && len(res.Needs) > 0 {
		err = fmt.Errorf("%w, and was not among what the user approved; try again", &res.Needs[0])
	}
	return res, err
}

// maxPathsAsked is as many as a person can be expected to read.
const maxPathsAsked = 20

// approvePaths asks a person about paths that the guard refused, and returns the guard with them approved.
func (s *Service) approvePaths(ctx context.Context, guard hostpath.Guard, refused []hostpath.RefusedError, access hostpath.Access, purpose string) (hostpath.Guard, error) {
	if len(refused) > maxPathsAsked {
		return guard, fmt.Errorf("%d paths need a person's approval, and at most %d are asked about at once; name fewer. The first: %w", len(refused), maxPathsAsked, &refused[0])
	}
	var paths, reasons, commands []string
	for _, r := range refused {
		paths, reasons = append(paths, r.Path), append(reasons, r.Error())
		commands = append(commands, s.AllowCommand(state.PathApproval, r.Path))
	}
	why := strings.Join(reasons, "\n")
	answer, err := Ask(ctx, Question{
		Action: strings.Join(append([]string{"path", s.Dir, access.String(), purpose}, paths...), "\x00"),
		Text:   fmt.Sprintf("Let the model %s this on your machine, %s?\n%s\nProject: %s\n\"always\" lets it both read and write there.", access, purpose, why, s.Dir),
		Once:   "for this action alone",
	})
	switch {
	case errors.Is(err, ErrAsking):
		return guard, err
	case err != nil:
		return guard, fmt.Errorf("%s, so it needs a person's approval, and %w. Ask the user to run this in a terminal, then try again:\n%s", why, err, strings.Join(commands, "\n"))
	case answer == Declined:
		return guard, fmt.Errorf("%s, and %w", why, ErrDeclined)
	}
	log := s.Audit()
	defer log.Close()
	for _, path := range paths {
		if answer == Always {
			err = s.Approve(ctx, state.PathApproval, path, "the client's prompt")
		} else {
			err = log.Append(audit.Event{Kind: audit.Approval, Subject: state.PathApproval + " " + path, Detail: "granted once by the client's prompt, " + purpose})
		}
		if err != nil {
			return guard, err
		}
	}
	return guard.With(paths...), nil
}
