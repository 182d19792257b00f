package guestagent

import (
	"context"

	"sandbox-mcp/internal/wire"
)

func (a *agent) getShell(context.Context, wire.None) (wire.ShellState, error) {
	state := a.session.State()
	return wire.ShellState{Dir: []byte(state.Dir), Variables: a.variables(state)}, nil
}

func (a *agent) setShell(_ context.Context, state wire.ShellState) (wire.None, error) {
	set := map[string]string{}
	for name, value := range state.Set {
		set[name] = string(value)
	}
	a.session.EndIdleShell() // a spare's started before the layers came, which may add or remove bash
	a.session.Update(string(state.Dir), set, state.Unset)
	return wire.None{}, nil
}
