// Package hostcmd names, matches and runs commands on the host itself. Start
// from Host, which finds programs and reads the Patterns that a person
// approves. No shell ever sees a command. Asking is left to the caller.
package hostcmd

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sandbox-mcp/internal/hostpath"
)

// maxCommand is as much as a person can be asked to read.
const maxCommand = 16 << 10

// Host is the machine as one project's model may use it.
type Host struct{ *hostpath.Rules }

// Command is one exact command. Dir has no links in it, and Args starts with the program's absolute path.
type Command struct {
	Dir  string
	Args []string
}

// CheckArgs refuses a list that cannot be run, or shown.
func CheckArgs(args []string) error {
	switch all := strings.Join(args, " "); {
	case len(args) == 0 || args[0] == "":
		return errors.New(`the command is empty; give the program and then each argument, as in ["git", "status"]`)
	case len(all) > maxCommand:
		return fmt.Errorf("the command has %d bytes, over the limit of %d KiB; put long text in a file", len(all), maxCommand>>10)
	case strings.ContainsRune(all, 0):
		return errors.New("an argument holds a NUL byte, which none can")
	default:
		return nil
	}
}

// Writable reports whether the model can change what a clean, absolute path names, with no further approval.
func (h Host) Writable(path string) bool {
	resolved, err := h.Resolve(path)
	folder, _ := h.Resolve(filepath.Dir(path))
	return err != nil || slices.ContainsFunc([]string{path, filepath.Join(folder, filepath.Base(path)), resolved},
		func(spelling string) bool { return h.Check(spelling, hostpath.Write) == nil })
}

func (h Host) writesIn(dir string) bool { return h.Writable(filepath.Join(dir, "any-name")) }

// searchPath is PATH without the folders in which the model could put a program.
func (h Host) searchPath() []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || h.writesIn(dir)
	})
}

// Program returns the absolute path for a program's name. Its links stay, since many programs go by the name that they are given.
func (h Host) Program(name, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return h.absolute(name, dir), nil
	}
	for _, folder := range h.searchPath() {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path, nil
		}
	}
	if strings.ContainsAny(name, " \t\n") {
		return "", fmt.Errorf("there is no program %.80q; no shell reads the command, so give the program and each argument apart", name)
	}
	return "", fmt.Errorf("there is no program %.80q on the host's PATH, leaving aside folders that the model can write; give its path", name)
}

func (h Host) absolute(path, dir string) string {
	switch {
	case strings.HasPrefix(path, "~/"):
		return filepath.Join(h.Home, path[1:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	default:
		return filepath.Join(dir, path)
	}
}

// Runnable says why a command could not start, if that can be told beforehand.
func (h Host) Runnable(c Command) error {
	if refused := h.Check(c.Dir, hostpath.Read); refused != nil && refused.Final {
		return refused
	}
	if info, err := os.Stat(c.Dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%q is not a folder on the host; relative paths start at the project directory", c.Dir)
	}
	if _, err := exec.LookPath(c.Args[0]); err != nil {
		return fmt.Errorf("%q is not a program that can be run: %w", c.Args[0], errors.Unwrap(err))
	}
	return nil
}

// Warning is what a person must know before approving any command.
const Warning = "It runs as you, outside every sandbox. The model can change the project's files, " +
	"so a program that obeys them (make, npm, an interpreter) runs whatever the model wrote."
