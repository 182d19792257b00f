package state

import "time"

// The tables of format 1.
var (
	Sandboxes = Table[Sandbox]{"sandboxes"}
	Images    = Table[Image]{"images"}
	Approvals = Table[Approval]{"approvals"}
)

// Sandbox is what outlasts a sandbox's processes. Whether it runs is never
// stored: that is its keeper's lock.
type Sandbox struct {
	Key
	ID      string    `json:"id"` // names its folder
	Driver  string    `json:"driver"`
	Image   string    `json:"image"`
	Digest  string    `json:"digest,omitempty"` // empty for the host image
	Created time.Time `json:"created"`
	// CPUs and Memory are set where they were asked for, and otherwise follow the settings.
	CPUs     int       `json:"cpus,omitempty"`
	Memory   int64     `json:"memory,omitempty"`
	Forwards []Forward `json:"forwards,omitempty"`
	Syncs    []Sync    `json:"syncs,omitempty"`
	// Destroyed says that only the data volume is left, for the next sandbox of this name.
	Destroyed bool `json:"destroyed,omitempty"`
	// Swap names the last reset or restore, so that one that was interrupted can be finished.
	Swap string `json:"swap,omitempty"`
	// Child is set if another sandbox spawned it.
	Child *Child `json:"child,omitempty"`
	// Spawned counts its children and grandchildren since it was made or reset.
	Spawned int `json:"spawned,omitempty"`
}

// Forward joins a port of the host to one of a sandbox.
type Forward struct {
	Port     int `json:"port"`
	HostPort int `json:"host_port"`
}

// Sync keeps a folder of a sandbox up to date with one of the host, whenever the sandbox runs.
type Sync struct {
	ID      string   `json:"id"`
	Host    string   `json:"host"`
	Guest   string   `json:"guest"`
	Exclude []string `json:"exclude,omitempty"`
	Include []string `json:"include,omitempty"`
	// Approved is the paths that a person allowed for this sync alone.
	Approved []string `json:"approved,omitempty"`
}

// Image is a name for an image in the store. With no project, every project has it.
type Image struct {
	Key
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}
