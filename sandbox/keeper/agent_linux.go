package keeper

import (
	"os"
	"syscall"

	"sandbox-mcp/internal/agentbin"
	"sandbox-mcp/vm/drivers"
)

// shareAgent returns the file that a new container's keeper inherits as agentFD, or nil for any other keeper.
func shareAgent(plan Plan) (*os.File, error) {
	if plan.Driver != drivers.Container {
		return nil, nil
	}
	agent, err := agentbin.Find(plan.Options.CacheDir)
	if err != nil {
		return nil, err
	}
	return agent.Sealed()
}

func inheritAgent() {
	syscall.CloseOnExec(agentFD)
	agentbin.Inherit(os.NewFile(agentFD, "agent"))
}
