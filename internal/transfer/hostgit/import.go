package hostgit

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Tips returns the objects that the repository's branches, tags and HEAD name.
func (r *Repository) Tips(ctx context.Context) ([]string, error) {
	tips, err := r.git(ctx, "rev-parse", "--branches", "--tags", "--remotes")
	head, _ := r.git(ctx, "rev-parse", "--verify", "HEAD") // there may be no commit yet
	return strings.Fields(tips + " " + head), err
}

// ErrBranchInUse is wrapped when moving a branch would disturb the user's own work.
var ErrBranchInUse = errors.New("the branch was left alone")

// maxObject bounds what git holds of one object, since a small delta can claim any size.
// It is above the 512 MiB from which git streams a file and makes no delta of it.
const maxObject = "520m"

// reflogMessage marks a branch whose last move was ours.
const reflogMessage = "sandbox-mcp apply"

// Import checks an untrusted pack in the empty folder scratch, adds it to the
// repository and points branch at tip. It returns how many commits are new to the repository.
func (r *Repository) Import(ctx context.Context, scratch string, pack io.Reader, tip, branch string) (commits int, _ error) {
	if _, err := hex.DecodeString(tip); err != nil || len(tip) != 40 && len(tip) != 64 {
		return 0, fmt.Errorf("the sandbox gave %.80q as its commit", tip)
	}
	if err := os.Mkdir(filepath.Join(scratch, "pack"), 0o700); err != nil {
		return 0, err
	}
	packFile := filepath.Join(scratch, "pack", "pack-incoming.pack")
	check := r.aside(scratch, pack)
	check.env = append(check.env, "GIT_ALLOC_LIMIT="+maxObject)
	if _, err := check.git(ctx, "index-pack", "--strict", "--threads=1", "--stdin", packFile); err != nil {
		return 0, fmt.Errorf("the sandbox's objects were refused: %w", err)
	}
	quarantine := r.aside(scratch, nil)
	if kind, err := quarantine.git(ctx, "cat-file", "-t", tip); err != nil || kind != "commit" {
		return 0, fmt.Errorf("the sandbox did not send its commit %s", tip)
	}
	if _, err := quarantine.git(ctx, "rev-list", "--objects", "--quiet", tip, "--not", "--all"); err != nil {
		return 0, fmt.Errorf("the sandbox's history is incomplete: %w", err)
	}
	count, err := quarantine.git(ctx, "rev-list", "--count", tip, "--not", "--all")
	if commits, _ = strconv.Atoi(count); err != nil {
		return 0, err
	}
	if _, err := quarantine.git(ctx, "merge-base", "--is-ancestor", tip, "HEAD"); err == nil {
		return 0, nil
	}
	ref := "refs/heads/" + branch
	old, _ := r.git(ctx, "rev-parse", "--verify", ref) // empty if it is new, which is how update-ref takes that
	if old == tip {
		return 0, nil
	}
	if err := r.checkMove(ctx, quarantine, ref, old, tip); err != nil {
		return 0, err
	}
	checked, err := os.Open(packFile)
	if err != nil {
		return 0, err
	}
	defer checked.Close()
	if commits > 0 {
		if _, err := (call{dir: r.Top, stdin: checked}).git(ctx, "index-pack", "--threads=1", "--stdin"); err != nil {
			return 0, err
		}
	}
	_, err = r.git(ctx, "update-ref", "--no-deref", "--create-reflog", "-m", reflogMessage, ref, tip, old)
	return max(commits, 1), err
}

// checkMove lets a sandbox rewrite its own commits, whose old tip stays in the reflog, but nobody else's.
func (r *Repository) checkMove(ctx context.Context, quarantine call, ref, old, tip string) error {
	worktrees, err := r.git(ctx, "worktree", "list", "--porcelain")
	if err != nil {
		return err
	}
	if strings.Contains(worktrees+"\n", "\nbranch "+ref+"\n") {
		return fmt.Errorf("%w: it is checked out on the host; switch to another branch there", ErrBranchInUse)
	}
	if old == "" {
		return nil
	}
	if _, err := quarantine.git(ctx, "merge-base", "--is-ancestor", old, tip); err == nil {
		return nil
	}
	if last, _ := r.git(ctx, "log", "--walk-reflogs", "--no-show-signature", "-1", "--format=%gs", ref, "--"); last == reflogMessage {
		return nil
	}
	return fmt.Errorf("%w: it has commits from the host that the sandbox lacks; merge it, then rename or delete it there", ErrBranchInUse)
}
