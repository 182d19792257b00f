package guestagent

import (
	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/guestagent/watchdog"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

// startWatchdog guards the limits of a machine that has been entered, and adds its part to options.
func (a *agent) startWatchdog(req wire.SetupRequest, options *proc.Options) {
	if req.Volumes.Image == "" { // it only unpacks, and runs no command
		return
	}
	config := watchdog.Config{Limits: req.Volumes.Limits, MaxProcesses: req.MaxProcesses, OwnKernel: a.machine.OwnKernel()}
	if config.Volumes = boot.Volumes; config.Volumes == nil {
		config.Volumes = []string{req.Volumes.System, req.Volumes.Data}
	}
	a.watchdog = watchdog.New(config, options)
}
