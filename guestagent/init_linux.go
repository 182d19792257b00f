package guestagent

import (
	"errors"
	"fmt"
	"os"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/guestagent/netif"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

// Init is the first process of a VM or a container. It serves the keeper until the link ends.
func Init() error {
	if os.Getpid() != 1 {
		return errors.New("this program only runs as the first process of a sandbox")
	}
	if len(os.Args) == 3 && os.Args[1] == wire.EngineArgument {
		return boot.HostEngine(os.Args[2])
	}
	machine, err := boot.Detect()
	if err != nil {
		return err
	}
	return (&agent{machine: machine, system: ownSystem{}}).serve()
}

// ownSystem is a Linux that the sandbox has to itself.
type ownSystem struct{}

func (ownSystem) settle() {
	boot.IgnoreSignals()
	boot.CalmRuntime()
}

func (ownSystem) furnish(req wire.SetupRequest, keeper wire.Caller) ([]string, error) {
	if err := netif.Start(keeper); err != nil {
		return nil, fmt.Errorf("set up the network (the kernel needs nftables with NAT): %w", err)
	}
	if req.Bare {
		return boot.Configure(req), nil
	}
	return boot.Configure(req), fillWorkspace()
}

func (ownSystem) lookupUser(name string) (proc.User, error) { return proc.LookupUser(name) }
func (ownSystem) setName(name string) error                 { return boot.SetName(name) }
func (ownSystem) listening(port int) bool                   { return len(listeners(port)) > 0 }

func (ownSystem) addRoutes(a *agent, m *wire.Mux) {
	a.layerRoutes(m)
	a.forkRoutes(m)
}
