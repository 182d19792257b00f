package server

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"sandbox-mcp/internal/artifact"
	"sandbox-mcp/internal/clip"
	"sandbox-mcp/tools"
)

const (
	maxListed = 1000
	maxLinked = 20 // in a result, which lists every URI anyway
	// linksSince is the first version of MCP whose results may link to resources.
	linksSince = "2025-06-18"
)

// serviceFunc returns the service of a session, or nil until the client has been asked for its roots.
type serviceFunc func(context.Context, *mcp.ServerSession, mcp.InputResponseMap) (*tools.Service, error)

// addResources offers the files that runs made. They are on disk, where other
// servers add to them, so the SDK's own list, which stays empty, is filled in for each request.
func addResources(server *mcp.Server, open serviceFunc) {
	server.AddResourceTemplate(&mcp.ResourceTemplate{
		URITemplate: artifact.Scheme + "://{run}/{+path}", Name: "artifact", Description: "A file that the tool run made",
	}, func(ctx context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		service, err := open(ctx, req.Session, req.Params.InputResponses)
		if err != nil {
			return nil, err
		}
		if service == nil {
			return &mcp.ReadResourceResult{InputRequests: askForRoots()}, nil
		}
		return readArtifact(service.Artifacts(), req.Params.URI)
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			res, err := next(ctx, method, req)
			list, ok := res.(*mcp.ListResourcesResult)
			if !ok || err != nil {
				return res, err
			}
			// Without a project there are none, and the tools say why.
			if service, _ := open(ctx, req.GetSession().(*mcp.ServerSession), nil); service != nil {
				for _, file := range service.Artifacts().List(maxListed) {
					list.Resources = append(list.Resources, &mcp.Resource{URI: file.URI, Name: file.Path, Size: file.Size})
				}
			}
			return list, nil
		}
	})
}

func readArtifact(store artifact.Store, uri string) (*mcp.ReadResourceResult, error) {
	file, data, err := store.Read(uri)
	if errors.Is(err, fs.ErrNotExist) {
		missing := mcp.ResourceNotFoundError(uri)
		if coded, ok := errors.AsType[*jsonrpc.Error](missing); ok {
			coded.Message += "; a run's files are kept for an hour at most, so run the code again"
		}
		return nil, missing
	}
	if err != nil {
		return nil, err
	}
	contents := &mcp.ResourceContents{URI: uri, MIMEType: http.DetectContentType(data)}
	if text, binary := clip.Clean(data); binary || !strings.HasPrefix(contents.MIMEType, "text/") {
		contents.Blob = data
	} else {
		contents.Text, contents.MIMEType = text, textType(file.Path)
	}
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{contents}}, nil
}

// textType names no type that a client would run scripts from, since a guest wrote the text.
func textType(name string) string {
	switch strings.ToLower(path.Ext(name)) {
	case ".json":
		return "application/json"
	case ".csv":
		return "text/csv"
	case ".md":
		return "text/markdown"
	default:
		return "text/plain"
	}
}

// linkArtifacts adds links to the result's artifacts, for a client that knows them.
func linkArtifacts(out *mcp.CallToolResult, res tools.Result, req *mcp.CallToolRequest) *mcp.CallToolResult {
	if len(res.Artifacts) == 0 {
		return out
	}
	if client := req.Session.InitializeParams(); client != nil && client.ProtocolVersion < linksSince {
		return out
	}
	for _, file := range res.Artifacts[:min(len(res.Artifacts), maxLinked)] {
		if file.URI != "" {
			out.Content = append(out.Content, &mcp.ResourceLink{URI: file.URI, Name: file.Path, Size: &file.Size})
		}
	}
	return out
}
