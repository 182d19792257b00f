// Command sandbox-mcp gives an MCP client's agent Linux sandboxes on this machine.
package main

import (
	"os"

	"sandbox-mcp/internal/cli"
)

// version is set by the Makefile.
var version = "dev"

func main() { os.Exit(cli.Main(version, os.Args[1:])) }
