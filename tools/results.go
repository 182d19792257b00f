package tools

import (
	"fmt"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
)

// ResultSchema describes the structured content, and is nil for a tool that never has any.
func (t Tool) ResultSchema() (*jsonschema.Schema, error) {
	if t.result == reflect.TypeFor[Unstructured]() {
		return nil, nil
	}
	schema := &jsonschema.Schema{Type: "object"}
	if t.result.Kind() == reflect.Struct {
		var err error
		if schema, err = jsonschema.ForType(t.result, nil); err != nil {
			return nil, fmt.Errorf("describe the result of %s: %w", t.Name, err)
		}
	}
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{}
	}
	schema.Properties["notes"] = schemaOf(reflect.TypeFor[[]string]())
	schema.AdditionalProperties = nil // later releases may add members
	return schema, nil
}
