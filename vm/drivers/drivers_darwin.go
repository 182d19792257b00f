package drivers

import (
	"context"
	"os"

	"sandbox-mcp/vm"
	"sandbox-mcp/vm/board"
	"sandbox-mcp/vm/vz"
)

const hypervisor = VZ

// Program is the binary to run for a process that starts machines.
func (o Options) Program(ctx context.Context) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	return vz.Signer{Codesign: "/usr/bin/codesign", CacheDir: o.CacheDir}.Entitled(ctx, self)
}

func (Options) open(name Name, software board.Software) vm.Driver {
	if name != VZ {
		return nil
	}
	return &vz.Driver{Software: software}
}

func (Options) auto(context.Context) (Name, error) { return VZ, nil }
