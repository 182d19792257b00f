package guestagent

import (
	"context"
	"io"

	"sandbox-mcp/internal/wire"
)

func (a *agent) freeze(_ context.Context, _ wire.None, s *wire.Stream) (wire.None, error) {
	defer a.table.Freeze()()
	if err := s.Accept(); err != nil {
		return wire.None{}, err
	}
	_, err := s.WriteTo(io.Discard)
	return wire.None{}, err
}
