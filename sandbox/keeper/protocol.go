// Package keeper is the process that owns one sandbox: its machine, its
// forwards and its idle timer. It outlives the server that started it, and is
// alive exactly while it holds its folder's lock. Servers use Dir to start,
// reach and stop one; the process itself is Main.
package keeper

import (
	"encoding/json"
	"time"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/internal/egress"
	"sandbox-mcp/internal/hostpath"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// What a keeper answers, besides the agent's operations that it passes on.
const (
	// attach opens every connection. It and stop keep their form in every protocol version.
	attach wire.Op[attachRequest, attachResult] = "attach"
	stop   wire.Op[stopRequest, bool]           = "stop"

	Expose wire.Op[state.Forward, ExposeResult] = "expose"
	// Unexpose takes the host's port, and gives the connections that it took.
	Unexpose wire.Op[int, int]        = "unexpose"
	Describe wire.Op[wire.None, Plan] = "describe"

	Exec     wire.Op[ExecRequest, wire.ExecResult]     = "exec"
	GitClone wire.Op[GitCloneRequest, wire.ExecResult] = "git-clone"

	Check wire.Op[wire.Destination, Verdict] = "check"
	// Grant allows what a rule names until the keeper stops. Only a person's answer may lead here.
	Grant wire.Op[string, wire.None] = "grant"
	// Traffic lists the guest's connections, least recent first.
	Traffic wire.Op[wire.None, []Contact] = "traffic"
	// visit joins another keeper's guest to a port of this one's.
	visit wire.StreamOp[visitRequest, wire.None] = "visit"
)

// Plan is the machine that a keeper runs.
type Plan struct {
	Driver  drivers.Name
	Options drivers.Options
	Spec    vm.Spec // Dir is filled in by the keeper
	Setup   wire.SetupRequest
	// Seed is the layers of the image that Spec.Image lacks. A new system volume starts with them.
	Seed []image.Layer
	// Errand says that the machine is no sandbox and no spare: it runs nothing unasked, and ends with its lease.
	Errand bool
	// Origin, if set, makes this one start a live clone.
	Origin *Origin
}

// Identity makes a machine a sandbox. A keeper with none is a spare.
type Identity struct {
	Key        state.Key
	StateDir   string
	ProjectDir ProjectDir
	IdleTTL    time.Duration
	Guard      hostpath.Guard // without the approvals
	Network    egress.Policy
	Child      *state.Child `json:",omitempty"`
	// Throwaway says that the sandbox has no record, and ends with its lease.
	Throwaway bool `json:",omitempty"`
	// Control is set if the sandbox has sandbox-ctl. It is for the ParentFunc to read.
	Control json.RawMessage `json:",omitempty"`
}

type attachRequest struct {
	Protocol int
	Identity *Identity // taken whole if the keeper has none yet; otherwise its settings are
}

type attachResult struct{ Protocol int }

type stopRequest struct {
	OnlyIfIdle bool // no call, job or forward; the reply says whether it stops
}

// ExecRequest is a command, and how the audit log shows it if not as it is.
type ExecRequest struct {
	wire.ExecRequest
	Kind  audit.Kind `json:",omitempty"`
	Label string     `json:",omitempty"`
}

// GitCloneRequest is a command that may fetch one repository while it runs. Its
// stdin is two lines: where to fetch from, and the repository's own URL.
type GitCloneRequest struct {
	Repo, Token string
	Exec        wire.ExecRequest
}

// Verdict is what the policy says of a destination. If it is neither, a person can allow it.
type Verdict struct{ Allowed, Denied bool }

type visitRequest struct {
	Port    int
	Offline bool // the visitor has allow = [], and must not get out through a peer
}

// ExposeResult is a forward, and whether anything is behind it yet.
type ExposeResult struct {
	HostPort  int
	Listening bool
}
