package server

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"

	"sandbox-mcp/tools/toolsets"
)

var update = flag.Bool("update", false, "rewrite testdata/tools and the reference in docs/tools.md")

const (
	schemaDir = "../../testdata/tools/"
	howToFix  = "if the change is meant, run `go test ./tools/server -update`"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func checkGolden(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		check(t, os.WriteFile(path, []byte(want), 0o644))
	}
	stored, _ := os.ReadFile(path) // a missing file differs
	if diff := cmp.Diff(string(stored), want); diff != "" {
		t.Errorf("%s differs from the declarations; %s (-stored +declared):\n%s", path, howToFix, diff)
	}
}

func TestSchemasAreAsRecorded(t *testing.T) {
	stale, err := filepath.Glob(schemaDir + "*.json")
	check(t, err)
	for _, tool := range toolsets.All() {
		data, err := json.MarshalIndent(describe(tool), "", "  ")
		check(t, err)
		path := schemaDir + tool.Name + ".json"
		checkGolden(t, path, string(data)+"\n")
		stale = slices.DeleteFunc(stale, func(other string) bool { return other == path })
	}
	for _, path := range stale {
		if *update {
			check(t, os.Remove(path))
		} else {
			t.Errorf("%s belongs to no tool; %s", path, howToFix)
		}
	}
}

func TestEveryClientTakesEveryTool(t *testing.T) {
	const maxSchema = 4000 // Codex drops the descriptions of a longer one
	name := regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)
	seen := map[string]bool{}
	for _, tool := range toolsets.All() {
		t.Run(tool.Name, func(t *testing.T) {
			if seen[tool.Name] || !name.MatchString(tool.Name) || tool.Description == "" {
				t.Error("a tool needs a short snake_case name of its own, and a description")
			}
			seen[tool.Name] = true
			schema := tool.Schema()
			_, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
			check(t, err)
			data, err := json.Marshal(schema)
			check(t, err)
			if schema.Type != "object" || len(data) > maxSchema {
				t.Errorf("the schema is a %s of %d bytes, want an object of at most %d", schema.Type, len(data), maxSchema)
			}
			for _, argument := range schema.PropertyOrder {
				if !name.MatchString(argument) {
					t.Errorf("the argument %q needs a short snake_case name", argument)
				}
			}
			checkPortable(t, schema)
		})
	}
}

func checkPortable(t *testing.T, s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Type == "" || s.Ref != "" || len(s.AnyOf)+len(s.OneOf)+len(s.AllOf) > 0 {
		t.Errorf("%+v: Gemini and others refuse anything but one plain type", s)
	}
	if s.Type == "array" && s.Items == nil {
		t.Errorf("%+v: VS Code refuses an array without items", s)
	}
	for _, property := range s.Properties {
		checkPortable(t, property)
	}
	checkPortable(t, s.Items)
	checkPortable(t, s.AdditionalProperties)
}
