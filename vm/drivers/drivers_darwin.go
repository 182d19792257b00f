package drivers

import (
	"context"

	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
)

const hypervisor = VZ

func (Options) open(Name, board.Software) vm.Driver { return nil }

func (Options) auto(context.Context) (Name, error) { return VZ, nil }
