package transfer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/transfer/base"
	"sandbox-mcp/internal/transfer/hostgit"
	"sandbox-mcp/internal/wire"
)

const maxPack = 2 << 30

// packCommits prints HEAD's commit on a line, then a pack of all that the commits on stdin do not reach.
const packCommits = `command -v git >/dev/null || { echo 'git is missing; install it' >&2; exit 1; }
tip=$(git rev-parse --verify 'HEAD^{commit}') || exit
echo "$tip"
{ echo "$tip"; cat; } | git rev-list --objects --ignore-missing --stdin | git pack-objects -q --stdout`

// applyCommits puts the guest's HEAD on a branch of the host's repository. It needs the lock.
func (w *Workspace) applyCommits(ctx context.Context, req ApplyRequest) (res Result, _ error) {
	origin, err := w.repositoryOrigin(selectionOf(req.Paths))
	if err != nil {
		return res, err
	}
	if refused := req.Guard.Rules().Check(origin.Host, hostpath.Write); refused != nil {
		if refused.Final || req.Asked {
			return res, refused
		}
		return Result{Needs: []hostpath.RefusedError{*refused}}, nil
	}
	repository, err := hostgit.Find(ctx, origin.Host)
	if err == nil && repository == nil {
		err = errors.New("its .git has gone")
	}
	if err != nil {
		return res, fmt.Errorf("open the repository %s: %w", origin.Host, err)
	}
	branch, commits := "sandbox/"+w.Name, 0
	err = w.inScratch(func(dir string) (err error) {
		commits, err = w.fetchCommits(ctx, repository, origin.Guest, dir, branch)
		return err
	})
	switch res.Path = origin.Host; {
	case errors.Is(err, hostgit.ErrBranchInUse):
		res.Conflicts.add(branch, err.Error())
	case err != nil:
		return res, fmt.Errorf("bring the commits of %s to the host: %w", origin.Guest, err)
	case commits == 0:
		notes.Addf(ctx, "The sandbox's HEAD has no commit that the host lacks. Commit there first, or call `apply` without `commits`.")
	default:
		res.Applied.add(branch, fmt.Sprintf("a branch in %s, with %s", origin.Host, plural.Of(commits, "new commit")))
		notes.Addf(ctx, "The host's work tree is untouched; the user can review the branch and run `git merge %s`. Uncommitted changes are not on it.", branch)
	}
	return res, nil
}

func (w *Workspace) repositoryOrigin(only selection) (*base.Origin, error) {
	found := map[string]*base.Origin{}
	for guestPath, r := range w.base.All() {
		if guestPath == r.Origin.Guest && !r.Origin.Single && only.has(guestPath) && hostfs.Exists(r.Origin.Host+"/.git") {
			found[guestPath] = r.Origin
		}
	}
	folders := slices.Sorted(maps.Keys(found))
	switch {
	case len(folders) == 0 && len(only) > 0:
		return nil, errors.New("with `commits`, `paths` can only choose among the repositories that were uploaded or synced; leave it out")
	case len(folders) == 0:
		return nil, errors.New("no git repository has been uploaded or synced to this sandbox; send the repository's top folder first, or call `apply` without `commits`")
	case len(only) == 1 && found[only[0]] != nil:
		return found[only[0]], nil
	case len(folders) > 1:
		return nil, fmt.Errorf("the sandbox has several repositories; name one in `paths`: %s", strings.Join(folders, ", "))
	default:
		return found[folders[0]], nil
	}
}

func (w *Workspace) fetchCommits(ctx context.Context, repository *hostgit.Repository, guestDir, scratch, branch string) (int, error) {
	tips, err := repository.Tips(ctx)
	if err != nil {
		return 0, err
	}
	s, err := wire.Run.Open(ctx, w.Guest, wire.RunRequest{Command: wire.Command{Script: packCommits, Workdir: guestDir}})
	if err != nil {
		return 0, err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { s.Close() })()
	said := &clip.Ring{Size: 1000}
	s.Stderr = said
	go func() {
		for some := range slices.Chunk(tips, 1000) {
			_, _ = io.WriteString(s, "^"+strings.Join(some, "\n^")+"\n") // a failure shows in the output
		}
		_ = s.CloseWrite()
	}()
	limited := &io.LimitedReader{R: s, N: maxPack}
	output := bufio.NewReader(limited)
	line, err := output.ReadSlice('\n')
	if err != nil {
		return 0, fmt.Errorf("git in the sandbox: %s", quoted(strings.TrimSpace(string(said.Bytes()))))
	}
	commits, err := repository.Import(ctx, scratch, output, strings.TrimSpace(string(line)), branch)
	if err != nil && limited.N == 0 {
		return 0, fmt.Errorf("they are over %d GiB, which is the limit", maxPack>>30)
	}
	return commits, err
}
