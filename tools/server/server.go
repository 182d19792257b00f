// Package server offers the tools over MCP. It answers the handshake before it
// reads the settings or touches the disk. Start from Server.Serve.
package server

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets"
)

const instructions = `These tools run commands in an isolated sandbox, which starts with none of the user's files.
To work on their project, call sync_start with local_dir "." first. Then exec and edit; diff shows your changes, and apply writes them back.
For anything else just call exec: the sandbox "default" is made on first use and outlives a restart. Commands start in its workspace.
Start servers with bg, wait for them with logs (until), and show them to the user with expose.
The network reaches package registries (use install); for another host call request_egress.
A slow call returns a job: follow it with logs. Read the notes in each result.`

// Server is an MCP server for one client.
type Server struct {
	Version string
	// Settings is called once, after the handshake. If it fails, every tool returns its error.
	Settings func() (*config.Config, error)
	// Project is the project directory if one was named. Otherwise the client is asked.
	Project string

	mcp       *mcp.Server
	start     sync.Once
	manager   *sandbox.Manager // nil if broken is set
	broken    error
	questions questions

	mu       sync.Mutex
	service  *tools.Service
	presence io.Closer // only held, to show that the project has a client
}

// newMCP returns the SDK's server with all but the tools.
func newMCP(version string, open serviceFunc) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "sandbox-mcp", Version: version}, &mcp.ServerOptions{
		Instructions: instructions,
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Resources: &mcp.ResourceCapabilities{}},
	})
	addResources(server, open)
	return server
}

// Serve answers the client on in and out until its input or ctx ends. Sandboxes go on running.
func (s *Server) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	s.mcp = newMCP(s.Version, s.openService)
	s.mcp.AddReceivingMiddleware(s.startAfterHandshake)
	stdio := newTransport(in, out)
	if _, err := s.mcp.Connect(ctx, stdio, nil); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-stdio.ended:
	}
	s.start.Do(func() {}) // waits for a load under way, and rules out a later one
	if s.manager != nil {
		leaving, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
		defer cancel()
		s.manager.Close(leaving)
	}
	return nil
}

func (s *Server) startAfterHandshake(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method != "initialize" && method != "server/discover" {
			s.start.Do(func() { s.load(req.GetSession().(*mcp.ServerSession)) })
		}
		return next(ctx, method, req)
	}
}

func (s *Server) load(session *mcp.ServerSession) {
	offered := tools.Core()
	settings, err := s.Settings()
	if err == nil {
		var enabled []tools.Tool
		if enabled, err = toolsets.Enabled(settings); err == nil {
			offered = enabled
		}
	}
	for _, tool := range offered {
		s.mcp.AddTool(describe(tool), s.handler(tool))
	}
	if s.broken = err; err != nil {
		return
	}
	s.manager = sandbox.NewManager(settings)
	s.manager.Warm()
	// A client counts as attached, and keeps its jobs running, before its first call.
	go s.openService(context.Background(), session, nil) //nolint:errcheck // the first call tries again, and reports
}

func describe(tool tools.Tool) *mcp.Tool {
	return &mcp.Tool{
		Name: tool.Name, Description: tool.Description, InputSchema: tool.Schema(),
		Annotations: &mcp.ToolAnnotations{
			ReadOnlyHint: tool.Effect == tools.Reads, DestructiveHint: new(tool.Effect == tools.Destroys),
			IdempotentHint: tool.Idempotent || tool.Effect == tools.Reads, OpenWorldHint: new(tool.OpenWorld),
		},
	}
}

func (s *Server) handler(tool tools.Tool) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		service, err := s.openService(ctx, req.Session, req.Params.InputResponses)
		if err != nil {
			return convert(tools.Failure(err)), nil
		}
		if service == nil {
			return &mcp.CallToolResult{InputRequests: askForRoots()}, nil
		}
		report, stop := startProgress(ctx, req)
		defer stop()
		var question atomic.Pointer[mcp.CallToolResult]
		if canAsk(req) {
			ctx = tools.WithPerson(ctx, s.person(req, &question))
		}
		res := service.Call(ctx, tool, req.Params.Arguments, report)
		return cmp.Or(question.Load(), linkArtifacts(convert(res), res, req)), nil
	}
}

func convert(res tools.Result) *mcp.CallToolResult {
	out := &mcp.CallToolResult{IsError: res.IsError, Content: []mcp.Content{&mcp.TextContent{Text: res.Text}}}
	if res.Structured != nil && len(res.Pictures) == 0 { // some clients would show it in their place
		out.StructuredContent = res.Structured
	}
	for _, p := range res.Pictures {
		out.Content = append(out.Content, &mcp.ImageContent{Data: p.Data, MIMEType: p.MIMEType})
	}
	return out
}
