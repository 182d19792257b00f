package server

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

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
	for _, tool := range toolsets.All() {
		want += reference(tool)
	}
	checkGolden(t, path, want)
}

func reference(tool tools.Tool) string {
	traits := map[tools.Effect]string{tools.Reads: "Read-only", tools.Adds: "Not destructive", tools.Destroys: "Destructive"}[tool.Effect]
	if tool.Idempotent {
		traits += ", idempotent"
	}
	if tool.OpenWorld {
		traits += ", may reach beyond this machine"
	}
	text := fmt.Sprintf("\n### `%s`\n\n%s\n\n*%s.*\n", tool.Name, tool.Description, traits)
	schema := tool.Schema()
	if len(schema.Properties) > 0 {
		text += "\n| argument | type | default | meaning |\n|---|---|---|---|\n"
	}
	for _, name := range schema.PropertyOrder {
		property, preset := schema.Properties[name], ""
		if slices.Contains(schema.Required, name) {
			preset = "required"
		} else if property.Default != nil {
			preset = "`" + string(property.Default) + "`"
		}
		text += fmt.Sprintf("| `%s` | %s | %s | %s |\n", name, typeName(property), preset, property.Description)
	}
	return text
}

func typeName(s *jsonschema.Schema) string {
	var choices []string
	for _, value := range s.Enum {
		choices = append(choices, fmt.Sprintf("`%v`", value))
	}
	if len(choices) > 0 {
		return strings.Join(choices, ", ")
	}
	return s.Type
}
