package tools

import (
	"context"
	"errors"
	"fmt"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/transfer"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
)

type reviewerKey struct{}

// WithReviewer makes diff and apply work for a person who looks on. Their diff starts
// no sandbox and leaves the model's apply as it was; their apply carries only what their diff showed.
func WithReviewer(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, reviewerKey{}, name)
}

func reviewerOf(ctx context.Context) string {
	name, _ := ctx.Value(reviewerKey{}).(string)
	return name
}

type diffInput struct {
	Paths []string `arg:"paths" default:""`
	Stat  bool     `arg:"stat" default:"" about:"A line a file"`
	Target
}

func diffTool(ctx context.Context, s *Service, in diffInput) (out Unstructured, err error) {
	req := transfer.DiffRequest{Paths: in.Paths, Stat: in.Stat, MaxOutput: s.Config.MaxOutput, Reviewer: reviewerOf(ctx)}
	if req.Guard, err = s.Guard(ctx); err != nil {
		return out, err
	}
	op, need := keeper.Diff, sandbox.IfExists
	if req.Reviewer != "" {
		op, need = keeper.PeekDiff, sandbox.IfRunning
	}
	text, err := op.Call(ctx, s.Sandbox(in.Sandbox, need), req)
	if len(text.Head) == 0 && text.Omitted == 0 {
		return Unstructured{Content: "No changes."}, err
	}
	if text.Omitted > 0 {
		notes.Addf(ctx, "The diff is too long to show whole. Call it with `stat` for a list, or with `paths` for a part.")
	}
	return Unstructured{Content: s.show(ctx, text)}, err
}

type applyInput struct {
	Paths   []string `arg:"paths" default:""`
	Commits bool     `arg:"commits" default:"" about:"Send git commits to a branch instead"`
	Target
}

type applyOutput struct {
	Count     int      `json:"count"`
	Applied   []string `json:"applied"`
	Conflicts []string `json:"conflicts"`
	Skipped   []string `json:"skipped"`
	listing
}

func (o applyOutput) Text() string {
	return fmt.Sprintf("Applied %s to the host.%s", plural.Of(o.Count, "change"), o.lines)
}

func applyTool(ctx context.Context, s *Service, in applyInput) (out applyOutput, err error) {
	req := transfer.ApplyRequest{Paths: in.Paths, Commits: in.Commits, Reviewer: reviewerOf(ctx)}
	if req.Guard, err = s.Guard(ctx); err != nil {
		return out, err
	}
	box := s.Sandbox(in.Sandbox, sandbox.IfExists)
	res, err := keeper.Apply.Call(ctx, box, req)
	if err == nil && len(res.Needs) > 0 {
		// Without the approval the other changes still go, and these are listed as skipped.
		req.Guard, err = s.approvePaths(ctx, req.Guard, res.Needs, hostpath.Write, fmt.Sprintf("with the changes from the sandbox %.80q", in.Sandbox))
		if req.Asked = true; errors.Is(err, ErrAsking) || err != nil && in.Commits {
			return out, err
		}
		declined := errors.Is(err, ErrDeclined)
		if res, err = keeper.Apply.Call(ctx, box, req); declined {
			res.Refused = nil
			notes.Addf(ctx, "The user did not allow the skipped changes; do not ask again.")
		}
	}
	if err != nil {
		return out, err
	}
	out = applyOutput{Count: res.Applied.Count, listing: s.newListing()}
	out.Conflicts, out.Skipped = out.list(ctx, "Conflicts, left alone", res.Conflicts), out.list(ctx, "Skipped", res.Skipped)
	out.Applied = out.list(ctx, "Applied", res.Applied)
	if res.Conflicts.Count > 0 && !in.Commits {
		notes.Addf(ctx, "Call `diff` again for a file that changed after it was shown. Where both sides changed a file, "+
			"`upload` the host's under another name, merge it in the sandbox, and `download` the result with overwrite.")
	}
	s.adviseOnHost(ctx, res)
	return out, nil
}

// adviseOnHost says how a person can allow what was skipped, and take back what was replaced.
func (s *Service) adviseOnHost(ctx context.Context, res transfer.Result) {
	for _, path := range res.Refused {
		notes.Addf(ctx, "Writing %s needs a person's approval. If it is wanted, ask the user to run this in a terminal, then try again:\n%s",
			path, s.AllowCommand(state.PathApproval, path))
	}
	if res.Undoable {
		notes.Addf(ctx, "The user can take this back with `sandbox-mcp undo` in %s.", s.Dir)
	}
}
