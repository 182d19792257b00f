package guestagent

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/internal/inside"
	"sandbox-mcp/internal/wire"
)

// folders is where the sandbox's files really are. An agent that runs among
// the host's files changes it once, as it is set up.
var folders = struct {
	root      string // if set, the host's folder that holds the others
	workspace string
	scratch   string // the agent's own, for this run
	kept      string // the agent's own, until a reset
	spills    string
}{workspace: wire.Workspace, scratch: boot.ScratchDir, kept: boot.KeptDir, spills: "/tmp/sandbox-output"}

// realPath returns the absolute path at which the agent finds a caller's path.
// Every path in a request goes through it.
func realPath(path string) string {
	path = wire.Abs(path)
	if folders.root == "" || inside.Folder(path, folders.root) || !inside.Folder(path, wire.Workspace) {
		return path
	}
	return folders.workspace + path[len(wire.Workspace):]
}

// relocate makes kept text name this sandbox's folder where it names another's:
// among the host's files, a clone does not have the paths of its source.
func relocate(text string) string {
	if folders.root == "" {
		return text
	}
	siblings := filepath.Dir(folders.root) + "/"
	parts := strings.Split(text, siblings)
	for i, part := range parts[1:] {
		if _, rest, ok := strings.Cut(part, "/"); ok && (strings.HasPrefix(rest, "data/") || strings.HasPrefix(rest, "system/")) {
			parts[i+1] = filepath.Base(folders.root) + "/" + rest
		}
	}
	return strings.Join(parts, siblings)
}

// filesIn is a glob in which the folder's own name is not a pattern.
func filesIn(dir, pattern string) []string {
	files, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are well formed
	for i, name := range files {
		files[i] = dir + "/" + name
	}
	return files
}
