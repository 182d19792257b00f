package e2e

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"sandbox-mcp/internal/testkit"
)

func TestHTTPSpeaksMCP(t *testing.T) {
	home := host.project(t)
	rest, _ := httpServe(t, home)
	stdio := connect(t, home)
	for _, protocol := range []string{"2025-06-18", "2026-07-28"} {
		t.Run(protocol, func(t *testing.T) {
			var progress atomic.Int64
			sdk := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
				ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { progress.Add(1) },
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					return &mcp.ElicitResult{Action: "accept", Content: args{"answer": "always"}}, nil
				},
			})
			transport := &mcp.StreamableClientTransport{Endpoint: rest.url + "/mcp", HTTPClient: &http.Client{Transport: httpBearer(rest.key)}}
			session, err := sdk.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
			testkit.Check(t, err)
			defer session.Close()
			equal(t, "the protocol", session.InitializeResult().ProtocolVersion, protocol)
			text := func(tool string, a args) string {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: a})
				testkit.Check(t, err)
				return result.Content[0].(*mcp.TextContent).Text
			}
			matches(t, text("exec", args{"command": "echo $((6 * 7))"}), "^42\n")
			run, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "run", Arguments: args{"code": "printf kept >file"}})
			testkit.Check(t, err)
			file, err := session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: run.Content[1].(*mcp.ResourceLink).URI})
			testkit.Check(t, err)
			equal(t, "the run's file", file.Contents[0].Text, "kept")
			// The holder of a token is not asked, however willing.
			matches(t, text("request_egress", args{"host": "asked.test", "reason": "a test"}), "allow host asked.test")

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go session.CallTool(ctx, &mcp.CallToolParams{ //nolint:errcheck // it is cancelled
				Name: "exec", Meta: mcp.Meta{"progressToken": 1}, Arguments: args{"command": "sleep 600 & echo $! >" + protocol + "; wait"},
			})
			eventually(t, "progress", func() bool { return progress.Load() > 0 })
			stdio.await(t, "[ -s "+protocol+" ]")
			cancel()
			stdio.await(t, gone(protocol))
		})
	}
}
