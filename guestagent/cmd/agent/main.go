//go:build linux

// Command agent is the first process of every sandbox. It is embedded in sandbox-mcp.
package main

import (
	"fmt"
	"os"

	"sandbox-mcp/guestagent"
)

func main() {
	if err := guestagent.Init(); err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}
