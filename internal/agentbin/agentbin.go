// Package agentbin holds the guest agent: the program that `make build` embeds,
// or one compiled on first use from the source that `go install` does. Start from Find.
package agentbin

import (
	"embed"
	"errors"
	"io"
	"runtime"
	"strings"
)

//go:embed built
var built embed.FS

// Agent is the guest's program for one architecture.
type Agent struct {
	Arch string // as GOARCH
	ID   string // changes whenever the program does
	Open func() (io.ReadCloser, error)
}

// Embedded returns the agent for this machine's architecture.
func Embedded() (Agent, error) {
	name := "built/agent-" + runtime.GOARCH
	id, err := built.ReadFile(name + ".id")
	if err != nil {
		return Agent{}, errors.New("this binary was built without its guest agent; build it with `make build`")
	}
	open := func() (io.ReadCloser, error) { return built.Open(name) }
	return Agent{Arch: runtime.GOARCH, ID: strings.TrimSpace(string(id)), Open: open}, nil
}

// Bytes returns a copy of the program.
func (a Agent) Bytes() ([]byte, error) {
	r, err := a.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}
