package testkit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/agentbin"
)

// WithBinary returns the same home with another build of the program.
func (h *Home) WithBinary(program []byte) (*Home, error) {
	other := *h
	other.binary = filepath.Join(h.Dir, "sandbox-mcp")
	return &other, os.WriteFile(other.binary, program, 0o755)
}

// WithAgent is WithBinary for a copy of the program whose embedded agent has been
// overwritten with a smaller one. The product has no setting for that, on purpose.
func (h *Home) WithAgent(standIn []byte) (*Home, error) {
	embedded, err := agentbin.Embedded()
	if err != nil {
		return nil, err
	}
	agent, agentErr := embedded.Bytes()
	program, err := os.ReadFile(h.binary)
	if err = errors.Join(agentErr, err); err != nil {
		return nil, err
	}
	at := bytes.Index(program, agent)
	if at < 0 || len(standIn) > len(agent) {
		return nil, fmt.Errorf("the binary has no agent of at least %d bytes to replace; run `make build`", len(standIn))
	}
	copy(program[at:], standIn)
	return h.WithBinary(program)
}

// Usage is what a process holds of the host.
type Usage struct {
	Memory, PeakMemory int64 // resident bytes; Memory leaves out mapped files
	Descriptors        int
}

// Usage reads p's from /proc.
func (p Process) Usage() (u Usage, _ error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
	if err != nil {
		return u, err
	}
	for name, field := range map[string]*int64{"RssAnon": &u.Memory, "VmHWM": &u.PeakMemory} {
		_, value, _ := bytes.Cut(status, []byte("\n"+name+":"))
		if _, err := fmt.Sscan(string(value), field); err != nil {
			return u, fmt.Errorf("%s of process %d: %w", name, p.PID, err)
		}
		*field <<= 10
	}
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID))
	u.Descriptors = len(open)
	return u, err
}
