package guestagent

import (
	"io/fs"
	"os"
	"strings"

	"sandbox-mcp/guestagent/boot"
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
	if folders.root == "" || within(path, folders.root) || !within(path, wire.Workspace) {
		return path
	}
	return folders.workspace + path[len(wire.Workspace):]
}

func within(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }

// filesIn is a glob in which the folder's own name is not a pattern.
func filesIn(dir, pattern string) []string {
	files, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are well formed
	for i, name := range files {
		files[i] = dir + "/" + name
	}
	return files
}
