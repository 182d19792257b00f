package wire

import (
	"encoding/json"
	"time"
)

// Control joins a connection to ControlSocket in a guest to the guest's keeper.
// It carries a ControlRequest and then a ControlReply a line, as JSON.
const Control StreamOp[None, None] = "control"

// The names that a sandbox has while it may use sandbox-ctl.
const (
	ControlProgram = "sandbox-ctl"
	ControlSocket  = "/run/sandbox-ctl.sock"
)

// MaxControlLine bounds a request, and MaxControlStdin what one of sandbox-ctl's has room for.
const (
	MaxControlLine  = 1 << 20
	MaxControlStdin = 512 << 10
)

// ControlRequest is one line from a guest.
type ControlRequest struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params ControlParams   `json:"params"`
}

// ControlParams is the parameters of every method. None says who is calling.
type ControlParams struct {
	Name    string  `json:"name,omitempty"`
	Image   string  `json:"image,omitempty"`
	CPUs    int     `json:"cpus,omitempty"`
	Memory  string  `json:"memory,omitempty"`
	Command string  `json:"command,omitempty"`
	Workdir string  `json:"workdir,omitempty"`
	Timeout float64 `json:"timeout,omitempty"` // seconds
	Stdin   string  `json:"stdin,omitempty"`
	Base64  bool    `json:"base64,omitempty"` // stdin, stdout and stderr are in base64, and so exact
}

// ControlReply answers the request with the same ID. It has a result or an error.
type ControlReply struct {
	ID     json.RawMessage `json:"id"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *ControlError   `json:"error,omitempty"`
}

// ControlError says why a request failed.
type ControlError struct {
	Message string `json:"message"`
}

// ControlPong is the result of ping.
type ControlPong struct {
	OK     bool   `json:"ok"`
	Parent string `json:"parent"` // the caller
}

// ControlChild is the result of spawn and of destroy.
type ControlChild struct {
	Name    string    `json:"name"`
	Image   string    `json:"image"`
	CPUs    int       `json:"cpus"`
	Memory  int64     `json:"memory"`
	Expires time.Time `json:"expires"`
	Notes   []string  `json:"notes,omitempty"`
}

// ControlList is the result of list.
type ControlList struct {
	Children []ControlChild `json:"children"`
}

// ControlOutput is the result of exec and of run.
type ControlOutput struct {
	Stdout    string   `json:"stdout"`
	Stderr    string   `json:"stderr"`
	ExitCode  int      `json:"exit_code"`
	TimedOut  bool     `json:"timed_out"`
	Truncated bool     `json:"truncated"`
	Notes     []string `json:"notes,omitempty"`
}
