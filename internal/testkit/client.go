package testkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Client is the MCP SDK's client, attached to a server that it started. It is
// safe for concurrent use.
type Client struct {
	*Server
	MCP      *mcp.ClientSession
	Progress atomic.Int64 // notifications received

	tokens atomic.Int64
}

// Dialer describes a [Client]. The zero value is on the newest protocol and cannot ask its user anything.
type Dialer struct {
	Protocol string
	// Elicit stands for the user.
	Elicit func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error)
	// ByHand returns a result that asks for input to the caller, in place of answering it with Elicit.
	ByHand bool
}

// Connect is [Dialer.Connect] for the zero Dialer.
func Connect(cmd *exec.Cmd) (*Client, error) { return Dialer{}.Connect(cmd) }

// Connect starts cmd, usually from [Home.Command], and shakes hands.
func (d Dialer) Connect(cmd *exec.Cmd) (*Client, error) {
	server, err := start(cmd)
	if err != nil {
		return nil, err
	}
	c := &Client{Server: server}
	sdk := mcp.NewClient(&mcp.Implementation{Name: "testkit", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { c.Progress.Add(1) },
		ElicitationHandler:          d.Elicit,
		MultiRoundTrip:              &mcp.MultiRoundTripOptions{Disabled: d.ByHand},
	})
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	transport := &mcp.IOTransport{Reader: server.stdout, Writer: server.Stdin}
	if c.MCP, err = sdk.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: d.Protocol}); err != nil {
		return nil, errors.Join(fmt.Errorf("handshake: %w", err), server.Close())
	}
	return c, nil
}

// Call calls a tool and asks for progress. A result with IsError is not an error; see [Succeeded].
func (c *Client) Call(ctx context.Context, tool string, args Args) (*Result, error) {
	params := &mcp.CallToolParams{Name: tool, Meta: mcp.Meta{"progressToken": c.tokens.Add(1)}}
	if args != nil {
		params.Arguments = args
	}
	reply, err := c.MCP.CallTool(ctx, params)
	if err != nil {
		return nil, fmt.Errorf("call %s: %w", tool, err)
	}
	encoded, err := json.Marshal(reply)
	if err != nil {
		return nil, err
	}
	return parseResult(tool, encoded)
}

// Close is [Server.Close], and releases the client.
func (c *Client) Close() error {
	defer c.MCP.Close()
	return c.Server.Close()
}
