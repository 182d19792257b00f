package guestagent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/internal/wire"
)

// forkRoutes is what pausing and copying a VM need.
func (a *agent) forkRoutes(m *wire.Mux) {
	wire.Hold.Handle(m, a.hold)
	wire.Trust.Handle(m, func(_ context.Context, certificate []byte) (wire.None, error) {
		return wire.None{}, boot.Trust(certificate)
	})
	wire.Flush.Handle(m, func(context.Context, wire.None) (wire.None, error) {
		a.flushNow()
		runtime.GC() // or every copy of the template might start with one
		return wire.None{}, nil
	})
	wire.EmptyWorkspace.Handle(m, a.emptyWorkspace)
}

func (a *agent) hold(_ context.Context, _ wire.None, s *wire.Stream) (wire.None, error) {
	thaw, err := a.table.FreezeCgroup()
	if err != nil {
		return wire.None{}, fmt.Errorf("freeze the processes: %w", err)
	}
	defer thaw()
	a.flushNow()
	return wire.None{}, awaitEnd(s)
}

func (a *agent) emptyWorkspace(context.Context, wire.None) (wire.None, error) {
	defer a.flushNow()
	defer a.table.Freeze()()
	entries, err := os.ReadDir(wire.Workspace)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(wire.Abs(entry.Name())))
	}
	return wire.None{}, err
}
