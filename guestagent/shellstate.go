package guestagent

import (
	"context"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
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

func (a *agent) env(_ context.Context, req wire.EnvRequest) (map[string]string, error) {
	for name, value := range req.Set {
		if err := shell.CheckVariable(name, value); err != nil {
			return nil, err
		}
	}
	for _, name := range req.Unset {
		if err := shell.CheckVariable(name, ""); err != nil {
			return nil, err
		}
	}
	defer a.flushSoon()
	return a.session.Update("", req.Set, req.Unset).Env, nil
}
