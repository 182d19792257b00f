package hostgit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// Export makes a .git folder in the empty folder dir, with the branches, tags,
// remote branches and index of the repository. It has no hooks, credentials,
// stash or unreachable objects. Git will not miss the tracked paths in absent.
func (r *Repository) Export(ctx context.Context, dir string, absent []string) error {
	gitDir := filepath.Join(dir, ".git")
	for _, folder := range []string{"objects/pack", "refs/heads", "refs/tags", "info"} {
		if err := os.MkdirAll(filepath.Join(gitDir, folder), 0o755); err != nil {
			return err
		}
	}
	refs, err := r.git(ctx, "for-each-ref", "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)", "refs/heads", "refs/tags", "refs/remotes")
	if err != nil {
		return err
	}
	var packedRefs, tips strings.Builder
	for line := range strings.SplitSeq(refs, "\n") {
		if tip, _, ok := strings.Cut(line, " "); ok {
			fmt.Fprintln(&packedRefs, line)
			fmt.Fprintln(&tips, tip)
		}
	}
	head, err := r.git(ctx, "symbolic-ref", "HEAD")
	if err == nil {
		head = "ref: " + head
	} else if head, err = r.git(ctx, "rev-parse", "HEAD"); err != nil {
		return err
	} else {
		fmt.Fprintln(&tips, head)
	}
	_, err = r.aside(gitDir+"/objects", strings.NewReader(tips.String())).git(ctx, "pack-objects", "-q", "--revs", "--indexed-objects",
		"--delta-base-offset", "--non-empty", "--window=0", "--missing=allow-promisor", gitDir+"/objects/pack/pack")
	for name, text := range map[string]string{"HEAD": head + "\n", "packed-refs": packedRefs.String(), "config": r.exportedConfig()} {
		err = errors.Join(err, os.WriteFile(filepath.Join(gitDir, name), []byte(text), 0o644))
	}
	if err = errors.Join(err, r.copyState(gitDir)); err != nil || len(absent) == 0 {
		return err
	}
	_, err = call{dir: dir, stdin: strings.NewReader(strings.Join(absent, "\x00") + "\x00")}.git(ctx, "update-index", "--skip-worktree", "-z", "--stdin")
	return err
}

func (r *Repository) copyState(gitDir string) error {
	sources := map[string]string{"index": r.GitDir, "shallow": r.CommonDir, "info/exclude": r.CommonDir}
	shared, _ := fs.Glob(os.DirFS(r.GitDir), "sharedindex.*") // the pattern is well formed
	for _, name := range shared {
		sources[name] = r.GitDir
	}
	for name, from := range sources {
		content, err := os.ReadFile(filepath.Join(from, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(gitDir, name), content, 0o644)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// exportedConfig copies only settings that are known to be harmless.
func (r *Repository) exportedConfig() string {
	var text strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	set := func(key, value string) {
		section, rest, _ := strings.Cut(key, ".")
		if i := strings.LastIndexByte(rest, '.'); i >= 0 {
			section, rest = section+` "`+quote.Replace(rest[:i])+`"`, rest[i+1:]
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = \"%s\"\n", section, rest, quote.Replace(value))
	}
	if r.format != "sha1" {
		set("core.repositoryformatversion", "1")
		set("extensions.objectformat", r.format)
	}
	for _, key := range []string{"user.name", "user.email", "core.autocrlf", "core.filemode"} {
		if value := r.setting(key); value != "" {
			set(key, value)
		}
	}
	for _, s := range r.config {
		section, _, _ := strings.Cut(s.key, ".")
		switch section + filepath.Ext(s.key) {
		case "remote.fetch", "branch.merge":
			set(s.key, s.value)
		case "remote.url", "branch.remote":
			if address, ok := withoutCredentials(s.value); ok {
				set(s.key, address)
			}
		}
	}
	return text.String()
}

func withoutCredentials(address string) (string, bool) {
	if !strings.Contains(address, "://") {
		user, _, hasUser := strings.Cut(address, "@")
		return address, !strings.Contains(address, "::") && (!hasUser || !strings.Contains(user, ":"))
	}
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" {
		return "", false
	}
	if u.Scheme == "ssh" && u.User != nil {
		u.User = url.User(u.User.Username())
	} else {
		u.User = nil // a token is often given as the user's name
	}
	u.RawQuery, u.Fragment = "", ""
	return u.String(), true
}
