package state

import (
	"maps"
	"time"
)

// The tables that name what is made from sandboxes and Containerfiles. A built
// image is among Images, under its project.
var (
	Snapshots = Table[Snapshot]{"snapshots"}
	Builds    = Table[Build]{"builds"}
)

// Snapshot is a saved state of a sandbox.
type Snapshot struct {
	Key
	Sandbox string    `json:"sandbox"` // that it was taken of
	Image   string    `json:"image"`   // which that ran
	Created time.Time `json:"created"`
	// Digest and Size, without its base, are those of a snapshot that has been packed.
	Digest       string `json:"digest,omitempty"`
	Size         int64  `json:"size,omitempty"`
	HasWorkspace bool   `json:"has_workspace,omitempty"`
	// System and Workspace take their place in the one that reset and restore leave.
	System    *Dropped `json:"system,omitempty"`
	Workspace *Dropped `json:"workspace,omitempty"`
}

// Dropped is a folder of volumes that a sandbox has given up, and that sandbox as it was.
type Dropped struct {
	ID   string  `json:"id"`
	From Sandbox `json:"from"`
}

// Build is the cache of the last build of an image's name: the layer that each step gave, by the hash of all that it depended on.
type Build struct {
	Key
	Steps map[string]Layer `json:"steps"`
	// Unfinished is those of a later build that failed.
	Unfinished map[string]Layer `json:"unfinished,omitempty"`
}

// Layers returns Steps and Unfinished together.
func (b Build) Layers() map[string]Layer {
	all := map[string]Layer{}
	maps.Copy(all, b.Steps)
	maps.Copy(all, b.Unfinished)
	return all
}

// Layer is an uncompressed layer in the image store.
type Layer struct {
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}
