// Package tools declares every tool once: its name, description, arguments and
// handler. Handlers are thin: they call package sandbox and shape the reply.
// Start from Service.Call, which applies the rules that hold for every tool;
// package server speaks MCP.
package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"sandbox-mcp/internal/picture"
)

// Effect is what a tool may do, from which a client decides whether to ask first.
type Effect int

const (
	// Reads changes nothing.
	Reads Effect = iota
	// Adds changes something, and loses nothing.
	Adds
	// Destroys may overwrite or delete, though only inside a sandbox unless its description says otherwise.
	Destroys
)

// Tool is one declaration.
type Tool struct {
	Name        string
	Description string // tells a model when to choose it
	Effect      Effect
	Idempotent  bool
	OpenWorld   bool // it may reach beyond this machine

	arguments func() []argument
	result    reflect.Type
	run       func(context.Context, *Service, json.RawMessage) (Reply, error)
}

// Reply is a handler's result. Its JSON is the structured content.
type Reply interface{ Text() string }

// Unstructured is a reply with no structured content.
type Unstructured struct {
	Content string
	Picture *picture.Picture
}

// Text implements Reply.
func (u Unstructured) Text() string { return u.Content }

// Declare completes a tool with its handler, from whose input type come the schema and the checks.
func Declare[In any, Out Reply](t Tool, handle func(context.Context, *Service, In) (Out, error)) Tool {
	t.arguments = sync.OnceValue(func() []argument { return argumentsOf(reflect.TypeFor[In]()) })
	t.result = reflect.TypeFor[Out]()
	t.run = func(ctx context.Context, s *Service, raw json.RawMessage) (Reply, error) {
		var in In
		if err := decodeArguments(raw, t.arguments(), reflect.ValueOf(&in).Elem()); err != nil {
			return nil, fmt.Errorf("%s: %w", t.Name, err)
		}
		return handle(ctx, s, in)
	}
	return t
}

// Schema returns the input schema, in the part of JSON Schema that every client takes.
func (t Tool) Schema() *jsonschema.Schema { return objectSchema(t.arguments()) }

// Core returns the toolset core.
var Core = sync.OnceValue(func() []Tool {
	return slices.Concat(
		commandTools(),
		fileTools(),
		transferTools(),
		jobTools(),
		portTools(),
		networkTools(),
		lifecycleTools(),
		imageTools(),
		forkTools(),
		reportTools(),
		childTools(),
	)
})

// Find returns the tool of that name.
func Find(tools []Tool, name string) (Tool, error) {
	names := make([]string, len(tools))
	for i, t := range tools {
		if names[i] = t.Name; t.Name == name {
			return t, nil
		}
	}
	return Tool{}, fmt.Errorf("no tool %.80q; the tools are: %s", name, strings.Join(names, ", "))
}
