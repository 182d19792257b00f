package toolsets

import (
	"slices"

	"sandbox-mcp/tools"
)

// dispensable is the order in which max_tools leaves tools out: first those
// whose work another tool does, then those that a model needs least often.
var dispensable = []string{
	"health", "batch_write", "history", "python", "children", "env", "stats", "images",
	"destroy_child", "spawn", "delete_snapshot", "pause", "resume", "unexpose", "git_clone", "build_image",
}

// atMost cuts tools down to limit. Zero is no limit.
func atMost(limit int, offered []tools.Tool) []tools.Tool {
	if limit == 0 {
		return offered
	}
	for _, name := range dispensable {
		if len(offered) > limit {
			offered = slices.DeleteFunc(offered, func(t tools.Tool) bool { return t.Name == name })
		}
	}
	return offered[:min(len(offered), limit)]
}
