package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/google/jsonschema-go/jsonschema"

	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets"
)

type toolList struct {
	Tools []toolEntry `json:"tools"`
}

type toolEntry struct {
	Name        string             `json:"name"`
	Description string             `json:"description"`
	ReadOnly    bool               `json:"read_only"`
	Input       *jsonschema.Schema `json:"input_schema"`
}

func (s *Server) listTools(w http.ResponseWriter, _ *http.Request) error {
	list := toolList{[]toolEntry{}}
	for _, tool := range s.tools {
		list.Tools = append(list.Tools, toolEntry{tool.Name, tool.Description, tool.Effect == tools.Reads, tool.Schema()})
	}
	return writeJSON(w, list)
}

func find(among []tools.Tool, name string) (tools.Tool, error) {
	tool, err := tools.Find(among, name)
	if err != nil {
		return tool, statusError{http.StatusNotFound, err}
	}
	return tool, nil
}

func (s *Server) callTool(w http.ResponseWriter, r *http.Request) error {
	tool, err := find(s.tools, r.PathValue("name"))
	if err != nil {
		return err
	}
	query, err := parameters(r, "wait")
	if err != nil {
		return err
	}
	ctx := reviewing(r)
	if query.Has("wait") {
		wait, err := strconv.ParseBool(query.Get("wait"))
		if err != nil {
			return refuse(http.StatusBadRequest, "the parameter `wait` must be true or false")
		}
		if wait {
			ctx = tools.Patiently(ctx)
		}
	}
	arguments, err := readBody(w, r, maxBody)
	if err != nil {
		return err
	}
	var asked atomic.Pointer[question]
	if s.keys.accessOf(r) == Approver {
		ctx = tools.WithPerson(ctx, personBehind(r, &asked))
	}
	res := s.call(ctx, tool, arguments, nil)
	if q := asked.Load(); q != nil {
		writeBody(w, http.StatusConflict, "application/json", jsonLine(asking{problem{res.Text}, q}))
		return nil
	}
	return writeResult(w, res, arguments)
}

// reviewing gives a caller that names itself its own record of what diff has shown, apart from the model's.
func reviewing(r *http.Request) context.Context {
	name := r.Header.Get("Sandbox-Reviewer")
	if name == "" {
		return r.Context()
	}
	return tools.WithReviewer(r.Context(), fmt.Sprintf("%.8x", digestOf(name)))
}

// showView takes a view's arguments from the query.
func (s *Server) showView(w http.ResponseWriter, r *http.Request) error {
	view, err := find(toolsets.Views(), r.PathValue("name"))
	if err != nil {
		return err
	}
	arguments := map[string]string{}
	for name, values := range r.URL.Query() {
		arguments[name] = values[0]
	}
	return writeResult(w, s.options.Service.Call(tools.Patiently(reviewing(r)), view, jsonLine(arguments), nil), nil)
}

// sendArtifact never names a type, so that no browser shows a guest's file as this server's page.
func (s *Server) sendArtifact(w http.ResponseWriter, r *http.Request) error {
	query, err := parameters(r, "uri")
	if err != nil {
		return err
	}
	_, content, err := s.options.Service.Artifacts().Read(query.Get("uri"))
	if errors.Is(err, fs.ErrNotExist) {
		return refuse(http.StatusNotFound, "read the artifact whose `uri` is %.200q: %w", query.Get("uri"), err)
	} else if err != nil {
		return err
	}
	writeBody(w, http.StatusOK, bytesType, content)
	return nil
}

const bytesType = "application/octet-stream"

// parameters returns the query. One that is not known is refused, since ?sandbox=x must not run a command in the default one.
func parameters(r *http.Request, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "read the query: %w", err)
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, refuse(http.StatusBadRequest, "there is no parameter %.80q here, only: %s. A tool's arguments go in the body, as JSON", name, strings.Join(known, ", "))
		}
	}
	return query, nil
}

// plainResult is the body for a result that has no structured content, and so at most one picture.
type plainResult struct {
	Text  string `json:"text"`
	Image *image `json:"image,omitempty"`
}

// picturesMember is where a structured result's body has its pictures.
const picturesMember = "pictures"

type image struct {
	MIMEType string `json:"mime_type"`
	Base64   []byte `json:"base64"`
}

func writeResult(w http.ResponseWriter, res tools.Result, arguments json.RawMessage) error {
	var pictures []image
	for _, p := range res.Pictures {
		pictures = append(pictures, image{p.MIMEType, p.Data})
	}
	switch {
	case res.IsError:
		return failure(res, arguments)
	case res.Structured == nil:
		body := plainResult{Text: res.Text}
		if pictures != nil {
			body.Image = &pictures[0]
		}
		return writeJSON(w, body)
	case pictures != nil:
		var members map[string]json.RawMessage
		if err := json.Unmarshal(res.Structured, &members); err != nil {
			return err
		}
		members[picturesMember] = jsonLine(pictures)
		return writeJSON(w, members)
	case res.Unfinished:
		writeBody(w, http.StatusAccepted, "application/json", append(res.Structured, '\n'))
	default:
		writeBody(w, http.StatusOK, "application/json", append(res.Structured, '\n'))
	}
	return nil
}

// failure tells a body that was no JSON object from a tool that could not do its job.
func failure(res tools.Result, arguments json.RawMessage) error {
	var object map[string]json.RawMessage
	if len(arguments) > 0 {
		if err := json.Unmarshal(arguments, &object); err != nil {
			return refuse(http.StatusBadRequest, `the body must be a JSON object of the tool's arguments, such as {"command": "ls"}: %w`, err)
		}
	}
	return refuse(http.StatusUnprocessableEntity, "%s", res.Text)
}
