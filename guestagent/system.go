package guestagent

import (
	"context"

	"sandbox-mcp/internal/sched"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

// system is what differs between an agent that is init and one that runs among the host's processes.
type system interface {
	// settle prepares the agent's own process for serving commands.
	settle()
	// furnish gives commands their way to the network, and returns the variables that they need.
	furnish(wire.SetupRequest, wire.Caller) (env []string, _ error)
	// lookupUser takes a user as an image's USER names one.
	lookupUser(name string) (proc.User, error)
	setName(name string) error
	// listening looks without connecting, since some servers take only one connection.
	listening(port int) bool
	// addRoutes adds the operations that only this kind of system has.
	addRoutes(*agent, *wire.Mux)
}

// serve returns when the link to the keeper ends.
func (a *agent) serve() error {
	sched.Narrow()
	stream, err := a.machine.Connect()
	if err != nil {
		return err
	}
	link, err := wire.GuestLink(stream)
	if err != nil {
		return err
	}
	a.keeper = link
	link.Serve(context.Background(), a.routes(), 0)
	return nil
}
