package server

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"sandbox-mcp/internal/progress"
	"sandbox-mcp/tools"
)

const (
	maxSessions = 1024 // beyond it the oldest is closed
	sessionTTL  = 24 * time.Hour
)

// CallFunc is tools.Service.Call, or something around it.
type CallFunc func(context.Context, tools.Tool, json.RawMessage, func(progress.Update)) tools.Result

// OverHTTP returns MCP's Streamable HTTP transport. The caller checks who is asking.
//
// It never asks for an approval, because whoever holds the token could answer.
func OverHTTP(version string, service *tools.Service, offered []tools.Tool, call CallFunc) http.Handler {
	server := newMCP(version, func(context.Context, *mcp.ServerSession, mcp.InputResponseMap) (*tools.Service, error) {
		return service, nil
	})
	for _, tool := range offered {
		server.AddTool(describe(tool), func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			report, stop := startProgress(ctx, req)
			defer stop()
			res := call(ctx, tool, req.Params.Arguments, report)
			return linkArtifacts(convert(res), res, req), nil
		})
	}
	transport := func(stateless bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
			Stateless: stateless, SessionTimeout: sessionTTL, MaxRequestBodyBytes: maxMessage,
			PropagateRequestCancellation: true, DisableLocalhostProtection: true,
		})
	}
	// The newest protocol has no sessions, and the older ones cannot cancel a call without.
	stateless, stateful := transport(true), transport(false)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= askByReply {
			stateless.ServeHTTP(w, r)
			return
		}
		if r.Header.Get("Mcp-Session-Id") == "" {
			if open := slices.Collect(server.Sessions()); len(open) >= maxSessions {
				go open[0].Close() // it waits for the session's calls
			}
		}
		stateful.ServeHTTP(w, r)
	})
}
