package guestagent

import (
	"context"
	"io"

	"sandbox-mcp/internal/wire"
)

func (a *agent) freeze(_ context.Context, _ wire.None, s *wire.Stream) (wire.None, error) {
	defer a.table.Freeze()()
	return wire.None{}, awaitEnd(s)
}

func awaitEnd(s *wire.Stream) error {
	if err := s.Accept(); err != nil {
		return err
	}
	_, err := s.WriteTo(io.Discard)
	return err
}
