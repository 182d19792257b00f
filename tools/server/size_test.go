package server

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets"
)

func core(t *testing.T, maxTools int) []tools.Tool {
	enabled, err := toolsets.Enabled(&config.Config{Toolsets: []string{"core"}, MaxTools: maxTools})
	check(t, err)
	return enabled
}

// A client puts all of this before its model at every turn.
func TestCoreFitsIn16KB(t *testing.T) {
	type shown struct {
		Name        string             `json:"name"`
		Description string             `json:"description"`
		InputSchema *jsonschema.Schema `json:"inputSchema"`
	}
	var list []shown
	for _, tool := range core(t, 0) {
		list = append(list, shown{tool.Name, tool.Description, tool.Schema()})
	}
	encoded, err := json.Marshal(list)
	check(t, err)
	t.Logf("%d tools in %d bytes", len(list), len(encoded))
	if len(encoded) > 16000 {
		t.Errorf("the names, descriptions and schemas take %d bytes; shorten some", len(encoded))
	}
	if len(instructions) > 1024 {
		t.Errorf("the instructions take %d bytes; some clients cut them at 2048", len(instructions))
	}
}

func TestMaxToolsKeepsTheMainOnes(t *testing.T) {
	for _, limit := range []int{1, 20, 40} {
		if got := len(core(t, limit)); got != min(limit, len(core(t, 0))) {
			t.Errorf("max_tools = %d gives %d tools", limit, got)
		}
	}
	for _, name := range []string{"exec", "read_file", "edit_file", "logs", "expose", "request_egress"} {
		if !slices.ContainsFunc(core(t, 40), func(tool tools.Tool) bool { return tool.Name == name }) {
			t.Errorf("max_tools = 40 leaves out %s", name)
		}
	}
}
