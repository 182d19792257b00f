//go:build !linux

package keeper

import "os"

// Only a container runs the agent from a file of the host's.

func shareAgent(Plan) (*os.File, error) { return nil, nil }
func inheritAgent()                     {}
