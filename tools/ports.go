package tools

import (
	"context"
	"errors"
	"fmt"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
)

func portTools() []Tool {
	return []Tool{
		Declare(Tool{Name: "expose", Effect: Adds, Idempotent: true,
			Description: "Let the user open a server in the sandbox: forward its TCP port to localhost on their machine."}, exposeTool),
		Declare(Tool{Name: "unexpose", Effect: Destroys,
			Description: "Close a forward that expose opened."}, unexposeTool),
	}
}

type exposeInput struct {
	Port     int `arg:"port" max:"65535"`
	HostPort int `arg:"host_port" max:"65535" default:"" about:"By default the same port, or a free one"`
	Target
}

type exposeOutput struct {
	Port     int    `json:"port"`
	HostPort int    `json:"host_port"`
	URL      string `json:"url"`
}

func (o exposeOutput) Text() string {
	return fmt.Sprintf("The sandbox's port %d is at %s", o.Port, o.URL)
}

func exposeTool(ctx context.Context, s *Service, in exposeInput) (exposeOutput, error) {
	if in.Port == 0 {
		return exposeOutput{}, errors.New("`port` must be the port that the server listens on, from 1 to 65535")
	}
	res, err := keeper.Expose.Call(ctx, s.Sandbox(in.Sandbox, sandbox.Always), state.Forward{Port: in.Port, HostPort: in.HostPort})
	if err == nil && !res.Listening {
		notes.Addf(ctx, "Nothing listens on port %d in the sandbox yet. Start the server with `bg`, or check its `logs`.", in.Port)
	}
	return exposeOutput{Port: in.Port, HostPort: res.HostPort, URL: fmt.Sprintf("http://localhost:%d", res.HostPort)}, err
}

type unexposeInput struct {
	Port int `arg:"port" max:"65535" about:"The host's port"`
}

type unexposeOutput struct {
	Connections int `json:"connections"`
}

func (o unexposeOutput) Text() string {
	return fmt.Sprintf("Closed the forward, which had served %s.", plural.Of(o.Connections, "connection"))
}

func unexposeTool(ctx context.Context, s *Service, in unexposeInput) (unexposeOutput, error) {
	served, err := s.Unexpose(ctx, in.Port)
	return unexposeOutput{served}, err
}
