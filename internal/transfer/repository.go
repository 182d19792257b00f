package transfer

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/wire"
)

func (s *source) isRepository() bool { return s.repository != nil && s.prefix == "" }

// sendRepository gives the guest the folder's history, unless it has some. It needs the lock.
func (w *Workspace) sendRepository(ctx context.Context, s *source, rules *hostpath.Rules, omitted map[string]bool, res *Result) error {
	if !s.isRepository() {
		return nil
	}
	if refused := rules.Check(s.repository.CommonDir, hostpath.Read); refused != nil && refused.Final {
		res.Skipped.add(".git", refused.Reason)
		return nil
	}
	gitDir := path.Join(res.Path, ".git")
	folder, err := wire.StatPath.Call(ctx, w.Guest, gitDir)
	if err != nil || folder.Kind == tree.File {
		return err
	}
	if head, err := wire.StatPath.Call(ctx, w.Guest, gitDir+"/HEAD"); err != nil || head.Kind != tree.Absent {
		return err
	}
	progress.Step(ctx, "Sending the repository's history")
	return w.inScratch(func(dir string) error {
		if err := s.repository.Export(ctx, dir, s.trackedAmong(omitted)); err != nil {
			res.Skipped.add(".git", err.Error())
			return ctx.Err()
		}
		notes.Addf(ctx, "The repository's history came too, without hooks or credentials. `apply` with commits=true brings new commits back.")
		return w.sendGitDir(ctx, filepath.Join(dir, ".git"), gitDir)
	})
}

// trackedAmong returns the tracked files that are omitted, or are in a folder that is.
func (s *source) trackedAmong(omitted map[string]bool) (files []string) {
	folders := map[string]bool{}
	for name := range s.tracked {
		folder, _ := tree.Split(name)
		folders[folder] = true
	}
	for name := range s.tracked {
		if !folders[name] && atOrBelow(omitted, name) {
			files = append(files, name)
		}
	}
	return files
}

// atOrBelow reports whether a path, or a folder above it, is in the set.
func atOrBelow(set map[string]bool, name string) bool {
	for ; !set[name]; name, _ = tree.Split(name) {
		if name == "" {
			return false
		}
	}
	return true
}

// sendGitDir sends HEAD last, so that a copy that was cut short does not pass for a repository.
func (w *Workspace) sendGitDir(ctx context.Context, from, to string) error {
	dir, err := os.Open(from)
	if err != nil {
		return err
	}
	defer dir.Close()
	root := tree.Dir(dir.Fd())
	answers, err := Send(ctx, w.Guest, to, func(out *tree.Writer) error {
		err := tree.Walker{Visit: func(n *tree.Node) error {
			if n.Path == "HEAD" {
				return nil
			}
			return out.Send(n)
		}}.Walk(ctx, root)
		if err != nil {
			return err
		}
		return tree.Walker{Visit: out.Send}.Walk(ctx, root, "HEAD")
	})
	for _, answer := range answers {
		if answer.Reason != "" {
			return fmt.Errorf("write %s: %s", to, quoted(answer.Reason))
		}
	}
	return err
}
