package tools

import "slices"

// dispensable is the order in which max_tools leaves tools out: first those
// whose work another tool does, then those that a model needs least often.
var dispensable = []string{
	"health", "batch_write", "history", "python", "children", "env", "stats", "images",
	"destroy_child", "spawn", "delete_snapshot", "pause", "resume", "unexpose", "git_clone", "build_image",
}

// atMost cuts tools down to limit. Zero is no limit.
func atMost(limit int, tools []Tool) []Tool {
	if limit == 0 {
		return tools
	}
	for _, name := range dispensable {
		if len(tools) > limit {
			tools = slices.DeleteFunc(tools, func(t Tool) bool { return t.Name == name })
		}
	}
	return tools[:min(len(tools), limit)]
}
