package tools

import (
	"context"
	"encoding/json"
	"reflect"

	"sandbox-mcp/internal/picture"
)

// Reply is a handler's result. Its JSON is the structured content.
type Reply interface{ Text() string }

// Unstructured is a reply with no structured content.
type Unstructured struct {
	Content string
	Picture *picture.Picture
}

// Text implements Reply.
func (u Unstructured) Text() string { return u.Content }

// Target is the argument that names a sandbox.
type Target = target

type exported struct{ Reply }

func (e exported) text() string                 { return e.Text() }
func (e exported) MarshalJSON() ([]byte, error) { return json.Marshal(e.Reply) }

// Declare completes a tool with its handler, from whose input type come the schema and the checks.
func Declare[In any, Out Reply](t Tool, handle func(context.Context, *Service, In) (Out, error)) Tool {
	t = declare(t, func(ctx context.Context, s *Service, in In) (reply, error) {
		out, err := handle(ctx, s, in)
		if u, ok := Reply(out).(Unstructured); ok {
			return unstructured{u.Content, u.Picture}, err
		}
		return exported{out}, err
	})
	if t.result = reflect.TypeFor[Out](); t.result == reflect.TypeFor[Unstructured]() {
		t.result = reflect.TypeFor[unstructured]()
	}
	return t
}
