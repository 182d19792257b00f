// Package inside tells whether a path lies in a folder, by their names alone.
// The host and the agent share it.
package inside

import (
	"slices"
	"strings"
)

// Folder reports whether path is dir or lies below it. dir must be clean, and
// nothing is inside an empty one. Links and ".." in path are not looked at.
func Folder(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

// Any is Folder for any of dirs.
func Any(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Folder(path, dir) })
}
