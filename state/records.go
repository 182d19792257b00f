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

// Image is a name for an image in the store. With no project, every project has it.
type Image struct {
	Key
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

// HostApproval is the kind of approval whose value is a rule of the network's allowlist.
const HostApproval = "host"

// Approval is a person's standing consent within a project. Its name is its kind, a colon and its value.
type Approval struct {
	Key
	Kind    string    `json:"kind"`
	Value   string    `json:"value"`
	Granted time.Time `json:"granted"`
}
