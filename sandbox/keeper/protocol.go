// Package keeper is the process that owns one sandbox: its machine, its
// forwards and its idle timer. It outlives the server that started it, and is
// alive exactly while it holds its folder's lock. Servers use Dir to start,
// reach and stop one; the process itself is Main.
package keeper

import (
	"time"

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
)

// Plan is the machine that a keeper runs.
type Plan struct {
	Driver  drivers.Name
	Options drivers.Options
	Spec    vm.Spec // Dir is filled in by the keeper
	Setup   wire.SetupRequest
}

// Identity makes a machine a sandbox. A keeper with none is a spare.
type Identity struct {
	Key        state.Key
	StateDir   string
	ProjectDir ProjectDir
	IdleTTL    time.Duration
	Forwards   []state.Forward
}

type attachRequest struct {
	Protocol int
	Identity *Identity // taken if the keeper has none yet
}

type attachResult struct{ Protocol int }

type stopRequest struct {
	OnlyIfIdle bool // no call, job or forward; the reply says whether it stops
}

// ExposeResult is a forward, and whether anything is behind it yet.
type ExposeResult struct {
	HostPort  int
	Listening bool
}
