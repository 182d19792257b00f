//go:build !prebuilt

package main

import (
	"embed"

	"sandbox-mcp/internal/agentbin"
)

// agentSource holds all that the guest agent is compiled from. A plain `go install`
// cannot build a second program, so it carries this, and make leaves it out.
//
//go:embed go.mod go.sum guestagent shell internal/*/*.go internal/*/*/*.go
var agentSource embed.FS

func init() { agentbin.Source = agentSource }
