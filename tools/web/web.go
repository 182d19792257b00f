// Package web offers a project's tools over HTTP: MCP, a REST API made from the
// same declarations, events, metrics and the dashboard. Start from New.
package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"sandbox-mcp/clients/python"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/server"
	"sandbox-mcp/tools/toolsets"
	"sandbox-mcp/tools/web/dashboard"
)

const maxRequests = 1024 // at once, open streams included

// Options describe a Server.
type Options struct {
	Version string
	Service *tools.Service
	// Token admits API callers. If it is empty, only links do.
	Token string
	// Hosts is the names that the server answers to, besides localhost.
	Hosts []string
}

// Server answers HTTP requests for one project.
type Server struct {
	options Options
	tools   []tools.Tool
	keys    keyring
	meter   meter
	slots   chan struct{}
}

// New returns a server of the tools that the settings leave on.
func New(o Options) (*Server, error) {
	enabled, err := toolsets.Enabled(o.Service.Config)
	if err != nil {
		return nil, err
	}
	s := &Server{options: o, tools: enabled, slots: make(chan struct{}, maxRequests)}
	if o.Token != "" {
		s.keys.admit(o.Token, Caller)
	}
	return s, nil
}

// Serve answers on listener until ctx ends, which cancels the calls under way.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	calls, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(errors.New("the server was stopped during this call, which may or may not have taken effect"))
	server := &http.Server{
		Handler:           guard(s.options.Hosts, isLoopback(listener.Addr()), s.routes()),
		BaseContext:       func(net.Listener) context.Context { return calls },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) routes() http.Handler {
	mcp := sync.OnceValue(func() http.Handler { return server.OverHTTP(s.options.Version, s.options.Service, s.tools, s.call) })
	api := http.NewServeMux()
	api.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) { mcp().ServeHTTP(w, r) })
	for path, e := range map[string]endpoint{
		"/v1/tools":         {http.MethodGet, s.listTools},
		"/v1/tools/{name}":  {http.MethodPost, s.callTool},
		"/v1/views/{name}":  {http.MethodGet, s.showView},
		"/v1/exec":          {http.MethodPost, s.streamExec},
		"/v1/events":        {http.MethodGet, s.streamEvents},
		"/v1/artifacts":     {http.MethodGet, s.sendArtifact},
		"/metrics":          {http.MethodGet, s.writeMetrics},
		"/openapi.json":     {http.MethodGet, s.writeOpenAPI},
		"/sandbox_mcp.py":   {http.MethodGet, writePythonClient},
		"/ui/access":        {http.MethodGet, s.describeAccess},
		"/ui/hosts/{scope}": {http.MethodPost, s.changeHost},
	} {
		api.Handle(path, e)
	}
	api.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, refuse(http.StatusNotFound, "there is nothing at %.200q; /openapi.json lists the paths, and MCP is at /mcp", r.URL.Path))
	})

	// Only the dashboard's own files, and the trading of a link for a key, need no key.
	all := http.NewServeMux()
	all.Handle("GET /{$}", dashboard.Handler())
	all.Handle("GET /assets/", dashboard.Handler())
	all.Handle("/ui/redeem", endpoint{http.MethodPost, s.redeemLink})
	all.Handle("/", s.keys.require(s.limit(api)))
	return all
}

func (s *Server) limit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case s.slots <- struct{}{}:
			defer func() { <-s.slots }()
			next.ServeHTTP(w, r)
		default:
			writeError(w, refuse(http.StatusTooManyRequests, "%d requests are open, which is the limit; wait for some to end", maxRequests))
		}
	})
}

// call runs a tool and counts it.
func (s *Server) call(ctx context.Context, tool tools.Tool, arguments json.RawMessage, report func(progress.Update)) tools.Result {
	started := time.Now()
	res := s.options.Service.Call(ctx, tool, arguments, report)
	s.meter.record(tool.Name, time.Since(started), res.IsError)
	return res
}

func writePythonClient(w http.ResponseWriter, _ *http.Request) error {
	writeBody(w, http.StatusOK, "text/x-python; charset=utf-8", []byte(python.Source))
	return nil
}

// endpoint takes one method. Its handler returns an error only before it has written.
type endpoint struct {
	method string
	handle func(http.ResponseWriter, *http.Request) error
}

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != e.method {
		w.Header().Set("Allow", e.method)
		writeError(w, refuse(http.StatusMethodNotAllowed, "%.200q takes %s, not %.20s", r.URL.Path, e.method, r.Method))
	} else if err := e.handle(w, r); err != nil {
		writeError(w, err)
	}
}

// statusError is an error that knows its HTTP status.
type statusError struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}
