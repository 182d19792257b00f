package tools

import (
	"fmt"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"sandbox-mcp/internal/artifact"
	"sandbox-mcp/internal/picture"
)

// Attachments is what a reply offers besides its text and structured content.
type Attachments struct {
	Pictures  []*picture.Picture
	Artifacts []artifact.File // to offer as resources
}

// Attacher is a Reply that may have attachments.
type Attacher interface{ Attachments() Attachments }

func attachmentsOf(reply Reply) Attachments {
	if a, ok := reply.(Attacher); ok {
		return a.Attachments()
	}
	return Attachments{}
}

// Attachments implements Attacher.
func (u Unstructured) Attachments() (a Attachments) {
	if u.Picture != nil {
		a.Pictures = []*picture.Picture{u.Picture}
	}
	return a
}

// Attaches reports whether the tool's results may have attachments.
func (t Tool) Attaches() bool { return t.result.Implements(reflect.TypeFor[Attacher]()) }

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
