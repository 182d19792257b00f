// Package hostgit runs the host's git on the user's repository: to learn what
// it tracks and ignores, to make a copy that is fit for a sandbox, and to take
// in a sandbox's commits. Start from Find. No command here reads the work tree
// or runs a hook, a filter or a monitor, so nothing that a guest wrote can run.
package hostgit

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sandbox-mcp/internal/hostfs"
)

// Repository is a work tree, which may be a linked one.
type Repository struct {
	Top               string
	GitDir, CommonDir string

	format string // of object names
	config []setting
}

type setting struct{ key, value string }

// Find returns the repository that holds dir, or nil if there is none.
func Find(ctx context.Context, dir string) (*Repository, error) {
	for !hostfs.Exists(filepath.Join(dir, ".git")) {
		if dir == "/" {
			return nil, nil
		}
		dir = filepath.Dir(dir)
	}
	r := &Repository{Top: dir}
	text, err := r.git(ctx, "rev-parse", "--show-object-format", "--git-dir", "--git-common-dir", "--show-cdup")
	if err != nil {
		return nil, err
	}
	lines := strings.Split(text, "\n")
	if len(lines) != 3 { // a fourth is the way up to some other repository
		return nil, fmt.Errorf("%s/.git is not a repository", dir)
	}
	r.format, r.GitDir, r.CommonDir = lines[0], r.absolute(lines[1]), r.absolute(lines[2])
	if text, err = r.git(ctx, "config", "--list", "-z"); err != nil {
		return nil, err
	}
	for _, item := range splitNUL(text) {
		key, value, _ := strings.Cut(item, "\n")
		r.config = append(r.config, setting{key, value})
	}
	return r, nil
}

func (r *Repository) absolute(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(os.Getenv("HOME"), rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(r.Top, path)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func splitNUL(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

func (r *Repository) setting(key string) (value string) {
	for _, s := range r.config {
		if s.key == key {
			value = s.value
		}
	}
	return value
}

// Programs returns the paths that the repository's settings make git run or obey, wherever they are.
func (r *Repository) Programs() (paths []string) {
	for _, s := range r.config {
		switch {
		case s.value == "":
		case s.key == "core.hookspath" || s.key == "core.fsmonitor" && strings.Contains(s.value, "/"):
			paths = append(paths, r.absolute(s.value))
		case strings.HasPrefix(s.key, "include") && strings.HasPrefix(s.value, "../"):
			paths = append(paths, filepath.Join(r.CommonDir, s.value))
		}
	}
	paths = append(paths, r.GitDir, r.CommonDir, r.CommonDir+"/hooks")
	hooks, _ := os.ReadDir(r.CommonDir + "/hooks") // often links to scripts in the work tree
	for _, hook := range hooks {
		paths = append(paths, r.CommonDir+"/hooks/"+hook.Name())
	}
	return paths
}

// IndexFile changes whenever what is tracked does.
func (r *Repository) IndexFile() string { return filepath.Join(r.GitDir, "index") }

// Tracked returns the tracked paths, from Top.
func (r *Repository) Tracked(ctx context.Context) ([]string, error) {
	text, err := r.git(ctx, "ls-files", "-z")
	return splitNUL(text), err
}

// ExcludeFiles returns the ignore files that are not in the work tree, weakest first. They need not exist.
func (r *Repository) ExcludeFiles() []string {
	global := r.setting("core.excludesfile")
	if global == "" {
		global = "~/.config/git/ignore"
	}
	return []string{r.absolute(global), filepath.Join(r.CommonDir, "info", "exclude")}
}

// call is one run of git.
type call struct {
	dir   string
	env   []string
	stdin io.Reader
}

func (r *Repository) git(ctx context.Context, args ...string) (string, error) {
	return call{dir: r.Top}.git(ctx, args...)
}

// git returns the output without its last line ends.
func (c call) git(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", slices.Concat([]string{
		"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=", "-c", "protocol.allow=never", "-c", "safe.bareRepository=explicit",
	}, args)...)
	// The client may itself run under git, whose variables would name another repository.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") && !strings.HasPrefix(v, "GIT_CONFIG_") })
	cmd.Env = slices.Concat(env, []string{"GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1", "LC_ALL=C"}, c.env)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = c.dir, c.stdin, &stderr
	out, err := cmd.Output()
	if said := strings.TrimSpace(stderr.String()); err != nil && said != "" {
		return "", fmt.Errorf("git %s on the host: %.500s", args[0], said)
	} else if err != nil {
		return "", fmt.Errorf("git %s on the host: %w", args[0], err)
	}
	return strings.TrimRight(string(out), "\n"), nil
}

// aside makes git read the repository's objects, and write new ones in the folder objects instead.
func (r *Repository) aside(objects string, stdin io.Reader) call {
	own := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(r.CommonDir+"/objects") + `"` // a bare colon would split it
	return call{r.Top, []string{"GIT_OBJECT_DIRECTORY=" + objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + own}, stdin}
}
