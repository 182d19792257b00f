//go:build !linux

package watchdog

import "sandbox-mcp/shell/proc"

// Only Linux has affinity, a choice of victim for memory, and limits that another process can change.

func restrain(Config, *proc.Options) {}

func changeFileSizes(int64, int64) {}
