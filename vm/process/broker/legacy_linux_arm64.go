package broker

import "sandbox-mcp/guestagent/seccomp"

// Calls on paths have only their "at" forms here.

func addLegacyRules(*seccomp.Filter) {}

func (*call) modernize() {}
