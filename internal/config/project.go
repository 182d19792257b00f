package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/spf13/pflag"
)

// ExplicitProject returns the project directory that --project or else
// CLAUDE_PROJECT_DIR names, or "" if neither does.
func ExplicitProject(flags *pflag.FlagSet) string {
	return cmp.Or(flagText(flags, "project"), os.Getenv("CLAUDE_PROJECT_DIR"))
}

// Project returns the one name of the project at dir: absolute, with links
// resolved. An empty dir is the working directory. The root and the home
// directory hold too much to hand to a sandbox, so for those it makes and
// returns ~/sandbox-mcp.
func Project(dir string) (string, error) {
	project, err := resolveDir(cmp.Or(dir, "."))
	if err != nil {
		return "", err
	}
	if project != "/" && !isHome(project) {
		return project, nil
	}
	if project, err = absolute("~/sandbox-mcp", ""); err != nil {
		return "", err
	}
	if err := os.MkdirAll(project, 0o700); err != nil {
		return "", fmt.Errorf("make the project directory: %w; name another with --project", err)
	}
	return resolveDir(project)
}

func resolveDir(dir string) (string, error) {
	resolved, err := absolute(dir, "")
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("project directory %s does not exist; create it, or name another with --project", dir)
	case err != nil:
		return "", fmt.Errorf("project directory %s: %w", dir, err)
	case !info.IsDir():
		return "", fmt.Errorf("project directory %s is a file; name a directory with --project", dir)
	case !utf8.ValidString(resolved): // records and messages are JSON, which would change it
		return "", fmt.Errorf("the path of project directory %q is not UTF-8; rename it, or name another with --project", resolved)
	}
	return resolved, nil
}

// isHome compares files, not names, which links and case-blind disks multiply.
func isHome(dir string) bool {
	home, homeErr := os.Stat(os.Getenv("HOME"))
	info, err := os.Stat(dir)
	return homeErr == nil && err == nil && os.SameFile(home, info)
}
