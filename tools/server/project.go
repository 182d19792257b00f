package server

import (
	"context"
	"net/url"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/tools"
)

const (
	rootsRequest  = "roots"
	rootsPatience = 3 * time.Second
	// From this version on a server asks its client by replying to a call.
	askByReply = "2026-07-28"
)

func askForRoots() mcp.InputRequestMap {
	return mcp.InputRequestMap{rootsRequest: &mcp.ListRootsParams{}}
}

// openService settles the project directory, once. It returns nil if the
// client has to be asked for its roots in a reply first.
func (s *Server) openService(ctx context.Context, session *mcp.ServerSession, answers mcp.InputResponseMap) (*tools.Service, error) {
	if s.broken != nil {
		return nil, s.broken
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.service != nil {
		return s.service, nil
	}
	dir := s.Project
	if client := session.InitializeParams(); dir == "" && client != nil && client.Capabilities != nil && client.Capabilities.RootsV2 != nil {
		roots, _ := answers[rootsRequest].(*mcp.ListRootsResult)
		if client.ProtocolVersion < askByReply {
			asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), rootsPatience)
			defer cancel()
			roots, _ = session.ListRoots(asking, nil) // a client that cannot say has none
		} else if roots == nil {
			return nil, nil
		}
		dir = firstRoot(roots)
	}
	dir, err := config.Project(dir)
	if err != nil {
		return nil, err
	}
	project := s.manager.Project(dir)
	if s.presence, err = project.Attend(ctx); err != nil {
		return nil, err
	}
	s.service = &tools.Service{Project: project, Lasting: true}
	return s.service, nil
}

func firstRoot(roots *mcp.ListRootsResult) string {
	if roots == nil {
		return ""
	}
	for _, root := range roots.Roots {
		if u, err := url.Parse(root.URI); err == nil && u.Scheme == "file" {
			return u.Path
		}
	}
	return ""
}
