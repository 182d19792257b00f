package wire

import (
	"sandbox-mcp/internal/tree"
	"sandbox-mcp/internal/tree/ignore"
)

// What an agent answers about trees of files. The streams are package tree's, in both directions.
const (
	// PutTree writes the entries that it is sent below a folder, which it makes if need be.
	// It answers each in turn with its stamp, or with the reason why it was not written.
	PutTree StreamOp[string, None] = "put-tree"
	// GetTree sends entries.
	GetTree StreamOp[TreeRequest, None] = "get-tree"
	// StatPath follows links, and gives a Link only for one that leads nowhere.
	StatPath Op[string, PathInfo] = "stat-path"
)

// PathInfo is what is at a guest path.
type PathInfo struct {
	Kind  tree.Kind
	Empty bool // a folder
}

// Detail is how much is sent of a file.
type Detail int

// The details.
const (
	WithContent Detail = iota
	WithDigest
	WithStamp
)

// TreeRequest asks for everything below the folder at Path, unless it says otherwise.
type TreeRequest struct {
	Path   string
	Detail Detail
	// Ignore leaves out what a filter with these rules does.
	Ignore *ignore.Rules `json:",omitempty"`
	// Named gives one entry for each that the caller sends, at the same path.
	Named bool `json:",omitempty"`
	// Single says that Path is no folder. It gives one entry, with content, whose own path means nothing.
	Single bool `json:",omitempty"`
}
