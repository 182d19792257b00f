//go:build linux

// Command agent is the first process of every sandbox, and under that name sandbox-ctl. It is embedded in sandbox-mcp.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"sandbox-mcp/guestagent"
	"sandbox-mcp/guestagent/ctl"
	"sandbox-mcp/internal/wire"
)

func main() {
	if filepath.Base(os.Args[0]) == wire.ControlProgram {
		os.Exit(ctl.Main(os.Args[1:]))
	}
	if err := guestagent.Init(); err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}
