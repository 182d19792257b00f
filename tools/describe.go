package tools

import (
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

// Parameter is an argument as a manual lists it.
type Parameter struct {
	Name     string // such as "steps[].id" for a member of a list's items
	Required bool
	Member   bool // of a list's items, and so not an argument by itself
	*jsonschema.Schema
}

// Parameters returns the tool's arguments in order, each list of objects followed by their members.
func (t Tool) Parameters() []Parameter { return parametersOf(t.Schema(), "") }

func parametersOf(object *jsonschema.Schema, prefix string) (all []Parameter) {
	for _, name := range object.PropertyOrder {
		p := Parameter{prefix + name, slices.Contains(object.Required, name), prefix != "", object.Properties[name]}
		if all = append(all, p); p.Items != nil {
			all = append(all, parametersOf(p.Items, p.Name+"[].")...)
		}
	}
	return all
}

// Choices returns the values of a parameter that takes only a few.
func (p Parameter) Choices() (values []string) {
	if p.Type == "boolean" {
		return []string{"true", "false"}
	}
	for _, value := range p.Enum {
		values = append(values, fmt.Sprint(value))
	}
	return values
}
