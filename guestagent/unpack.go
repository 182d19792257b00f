//go:build linux

package guestagent

import (
	"context"

	"sandbox-mcp/guestagent/layer"
	"sandbox-mcp/internal/wire"
)

// unpack applies a layer to the root, which in a machine with no image is the image being made.
func (a *agent) unpack(_ context.Context, _ wire.None, s *wire.Stream) (wire.None, error) {
	if err := s.Accept(); err != nil {
		return wire.None{}, err
	}
	return wire.None{}, layer.Apply("/", s)
}
