// Package tree moves trees of files between the host and a guest, in constant
// memory. Walker lists one, Writer and Reader carry it, and Receiver writes it.
// Both sides run this code. It follows no link below the folder that it is
// given, and a Reader trusts nothing that it reads.
package tree

import (
	"crypto/sha256"
	"strings"
)

// Kind is what is at a path.
type Kind byte

// The kinds.
const (
	Absent Kind = iota // in a stream, an order to delete
	File
	Folder
	Link
	Omitted // something that is not carried; Entry.Reason says why
)

// Digest is the SHA-256 of a file. Zero is unknown.
type Digest [sha256.Size]byte

// State is what two sides must share for a path to count as the same.
type State struct {
	Kind   Kind
	Mode   uint32 // permission bits only; zero for a link
	Size   int64  // of a file
	Digest Digest
	Target string // of a link
}

// Stamp changes whenever a file does, on one side's disk. Zero vouches for nothing.
type Stamp uint64

// Matches reports whether s shows that nothing has changed since old.
func (s Stamp) Matches(old Stamp) bool { return s != 0 && s == old }

// Condition says what an entry may replace.
type Condition byte

// The conditions.
const (
	Always Condition = iota
	IfAbsent
	IfUnchanged // from Entry.Base
)

// Entry describes one path.
type Entry struct {
	Path string // below the tree's root, with slashes; any bytes but NUL
	State
	Time   int64 // of the last change, in nanoseconds since 1970
	Stamp  Stamp
	Reason string

	If        Condition
	Base      State
	BaseStamp Stamp // on the receiver's disk
}

// Limits of a path.
const (
	MaxPath  = 4096
	MaxDepth = 128 // each level holds a descriptor
)

// ValidPath reports whether path names something below a root. Unlike fs.ValidPath it takes any encoding.
func ValidPath(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return len(path) <= MaxPath && strings.IndexByte(path, 0) < 0 && strings.Count(path, "/") <= MaxDepth
}

// Split returns a path's folder, which is empty for the root, and its last name.
func Split(path string) (dir, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// Join undoes Split.
func Join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// Below reports whether path lies below dir.
func Below(path, dir string) bool {
	return dir == "" || len(path) > len(dir) && path[len(dir)] == '/' && path[:len(dir)] == dir
}
