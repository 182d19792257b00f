package web

import (
	"errors"
	"net/http"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"sandbox-mcp/internal/audit"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets"
)

// The parts of OpenAPI 3.1 that the API needs.
type (
	document struct {
		OpenAPI    string                `json:"openapi"`
		Info       info                  `json:"info"`
		Servers    []serverEntry         `json:"servers"`
		Security   []map[string][]string `json:"security"`
		Paths      map[string]pathItem   `json:"paths"`
		Components components            `json:"components"`
	}
	info struct {
		Title   string `json:"title"`
		Version string `json:"version"`
	}
	serverEntry struct {
		URL string `json:"url"`
	}
	components struct {
		Schemas         map[string]*jsonschema.Schema `json:"schemas"`
		SecuritySchemes map[string]securityScheme     `json:"securitySchemes"`
	}
	securityScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	pathItem struct {
		Get  *operation `json:"get,omitempty"`
		Post *operation `json:"post,omitempty"`
	}
	operation struct {
		ID          string          `json:"operationId"`
		Description string          `json:"description"`
		Parameters  []parameter     `json:"parameters,omitempty"`
		RequestBody *body           `json:"requestBody,omitempty"`
		Responses   map[string]body `json:"responses"`
	}
	parameter struct {
		Name        string             `json:"name"`
		In          string             `json:"in"`
		Description string             `json:"description,omitempty"`
		Required    bool               `json:"required,omitempty"`
		Schema      *jsonschema.Schema `json:"schema"`
	}
	body struct {
		Description string           `json:"description,omitempty"`
		Required    bool             `json:"required,omitempty"`
		Content     map[string]media `json:"content"`
	}
	media struct {
		Schema *jsonschema.Schema `json:"schema"`
	}
)

func bodyOf(description, mediaType string, schema *jsonschema.Schema) body {
	return body{Description: description, Content: map[string]media{mediaType: {schema}}}
}

func reference(name string) *jsonschema.Schema {
	return &jsonschema.Schema{Ref: "#/components/schemas/" + name}
}

func inQuery(name, kind, description string) parameter {
	return parameter{Name: name, In: "query", Description: description, Schema: &jsonschema.Schema{Type: kind}}
}

func newOperation(id, description string, success body, parameters ...parameter) *operation {
	return &operation{ID: id, Description: description, Parameters: parameters, Responses: map[string]body{
		"200": success, "default": bodyOf("The cause, and the way out.", "application/json", reference("Problem")),
	}}
}

func (o *operation) taking(tool tools.Tool) *operation {
	o.RequestBody = new(bodyOf("", "application/json", tool.Schema()))
	o.RequestBody.Required = len(tool.Schema().Required) > 0
	return o
}

// describer collects the errors of making schemas, so that the document reads as a list.
type describer struct{ err error }

func (d *describer) schema(t reflect.Type) *jsonschema.Schema {
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[[]byte]():            {Type: "string", ContentEncoding: "base64"},
		reflect.TypeFor[jsonschema.Schema](): {Type: "object"},
	}})
	d.err = errors.Join(d.err, err)
	return schema
}

func (d *describer) result(tool tools.Tool) *jsonschema.Schema {
	schema, err := tool.ResultSchema()
	if d.err = errors.Join(d.err, err); schema == nil {
		return reference("Text")
	}
	if tool.Attaches() {
		schema.Properties[picturesMember] = d.schema(reflect.TypeFor[[]image]())
	}
	return schema
}

func (d *describer) tool(tool tools.Tool) *operation {
	o := newOperation(tool.Name, tool.Description, bodyOf("The result.", "application/json", d.result(tool)),
		inQuery("wait", "boolean", "Wait for the outcome however long it takes, instead of getting a job after reply_within."))
	o.Responses["202"] = bodyOf("The work goes on as a job, for logs and kill.", "application/json", reference("Job"))
	return o.taking(tool)
}

func (d *describer) view(view tools.Tool) *operation {
	o := newOperation("view_"+view.Name, view.Description, bodyOf("The view.", "application/json", d.result(view)))
	for _, p := range view.Parameters() {
		o.Parameters = append(o.Parameters, parameter{Name: p.Name, In: "query", Required: p.Required, Schema: p.Schema})
	}
	return o
}

func (d *describer) streamedExec() *operation {
	tool := tools.StreamedExec(nil)
	line := &jsonschema.Schema{AnyOf: []*jsonschema.Schema{d.schema(reflect.TypeFor[outputLine]()), d.result(tool), reference("Problem")}}
	return newOperation("stream_exec", tool.Description, bodyOf("Lines of output, and last the outcome or a problem.", linesType, line),
		inQuery("encoding", "string", "utf-8, or base64 for the exact bytes.")).taking(tool)
}

func (s *Server) writeOpenAPI(w http.ResponseWriter, _ *http.Request) error {
	var d describer
	text := &jsonschema.Schema{Type: "string"}
	paths := map[string]pathItem{
		"/v1/tools": {Get: newOperation("list_tools", "List the tools that are on.", bodyOf("The tools.", "application/json", d.schema(reflect.TypeFor[toolList]())))},
		"/metrics":  {Get: newOperation("metrics", "Prometheus metrics.", bodyOf("The text format.", "text/plain", text))},
		"/v1/artifacts": {Get: newOperation("read_artifact", "Read a file that the tool run made.", bodyOf("Its bytes.", bytesType, text),
			inQuery("uri", "string", "As the run's result has it."))},
		"/v1/events": {Get: newOperation("stream_events", "Follow the project's audit log. Last-Event-ID resumes a stream.",
			bodyOf("Server-sent events, each with this as its data.", eventsType, d.schema(reflect.TypeFor[audit.Event]())),
			inQuery("sandbox", "string", "Only this sandbox's."), inQuery("kind", "string", "Only these kinds, separated by commas."),
			inQuery("tail", "integer", "Start with this many past events."))},
	}
	for _, tool := range s.tools {
		paths["/v1/tools/"+tool.Name] = pathItem{Post: d.tool(tool)}
		if tool.Name == "exec" {
			paths["/v1/exec"] = pathItem{Post: d.streamedExec()}
		}
	}
	for _, view := range toolsets.Views() {
		paths["/v1/views/"+view.Name] = pathItem{Get: d.view(view)}
	}
	schemas := map[string]*jsonschema.Schema{
		"Problem": d.schema(reflect.TypeFor[problem]()),
		"Text":    d.schema(reflect.TypeFor[plainResult]()),
		"Job":     {Type: "object", Required: []string{"job"}, Properties: map[string]*jsonschema.Schema{"job": {Type: "string"}, "step": {Type: "string"}}},
	}
	if d.err != nil {
		return d.err
	}
	return writeJSON(w, document{
		OpenAPI: "3.1.0", Info: info{"sandbox-mcp", s.options.Version}, Servers: []serverEntry{{"/"}},
		Security: []map[string][]string{{"token": {}}}, Paths: paths,
		Components: components{schemas, map[string]securityScheme{"token": {"http", "bearer"}}},
	})
}
