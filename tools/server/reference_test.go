package server

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets"
)

func TestTheReferenceMatchesTheDeclarations(t *testing.T) {
	const path, marker = "../../docs/tools.md", "<!-- The rest is written by `go test ./tools/server -update`. -->\n"
	page, err := os.ReadFile(path)
	check(t, err)
	head, _, found := strings.Cut(string(page), marker)
	if !found {
		t.Fatalf("%s lacks the line %s", path, marker)
	}
	want := head + marker
	for _, set := range toolsets.Catalogue {
		want += fmt.Sprintf("\n### Toolset `%s`\n", set.Name)
		for _, tool := range set.Tools() {
			want += reference(tool)
		}
	}
	checkGolden(t, path, want)
}

// isUsualSandbox picks out the argument that the page describes once for all tools.
func isUsualSandbox(p tools.Parameter) bool { return p.Name == "sandbox" && !p.Required }

func reference(tool tools.Tool) string {
	traits := map[tools.Effect]string{tools.Reads: "Read-only", tools.Adds: "Not destructive", tools.Destroys: "Destructive"}[tool.Effect]
	if tool.Idempotent {
		traits += ", idempotent"
	}
	if tool.OpenWorld {
		traits += ", may reach beyond this machine"
	}
	parameters := tool.Parameters()
	if i := slices.IndexFunc(parameters, isUsualSandbox); i >= 0 {
		parameters, traits = slices.Delete(parameters, i, i+1), traits+". Takes `sandbox`"
	}
	text := fmt.Sprintf("\n#### `%s`\n\n%s *%s.*\n", tool.Name, tool.Description, traits)
	if len(parameters) > 0 {
		text += "\n| argument | type | default | meaning |\n|---|---|---|---|\n"
	}
	for _, p := range parameters {
		kind, preset := p.Type, ""
		if p.Enum != nil {
			kind = "`" + strings.Join(p.Choices(), "`, `") + "`"
		}
		if p.Required {
			preset = "required"
		} else if p.Default != nil {
			preset = "`" + string(p.Default) + "`"
		}
		text += fmt.Sprintf("| `%s` | %s | %s | %s |\n", p.Name, kind, preset, p.Description)
	}
	return text
}
