package drivers

import (
	"path/filepath"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/docker"
)

func (o Options) ledger() docker.Ledger {
	return docker.Ledger(filepath.Join(o.StateDir, "engine-volumes"))
}

func (o Options) openDocker(agent agentbin.Agent) (vm.Driver, error) {
	engine, err := docker.Find()
	if err != nil {
		return nil, err
	}
	return &docker.Driver{Agent: agent, Engine: engine, Ledger: o.ledger()}, nil
}

// Collect frees what deleted volumes held outside the state folder. With nothing to free it is quick.
func (o Options) Collect() { o.ledger().Collect() }

// Erase frees all that volumes hold outside the state folder, which is about to be deleted.
func (o Options) Erase() { o.ledger().Erase() }
