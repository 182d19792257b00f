// Package web is the toolset that reads the web: fetch_webpage and web_search.
// Every request goes through a sandbox's keeper, and so under its network policy.
package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"sandbox-mcp/internal/egress"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets/desktop"
)

// Tools returns the toolset.
func Tools() []tools.Tool {
	return []tools.Tool{
		tools.Declare(tools.Tool{Name: "fetch_webpage", Effect: tools.Reads, OpenWorld: true,
			Description: "Read a web page's main content as Markdown, in pages. The host must be allowed; see request_egress."}, fetchWebpage),
		tools.Declare(tools.Tool{Name: "web_search", Effect: tools.Reads, OpenWorld: true,
			Description: "Search the web for titles, links and snippets. Read a result with fetch_webpage."}, search),
	}
}

// statusError is a reply that is not a success.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(e), http.StatusText(int(e)))
}

func fetch(ctx context.Context, s *tools.Service, in tools.Target, url string) (egress.Page, error) {
	page, err := keeper.Fetch.Call(ctx, s.Sandbox(in.Sandbox, sandbox.Always), url)
	return page, cmp.Or(err, checkStatus(page))
}

func render(ctx context.Context, s *tools.Service, in tools.Target, url string) (egress.Page, error) {
	page, err := desktop.Render(ctx, s, in, url)
	return page, cmp.Or(err, checkStatus(page))
}

func checkStatus(page egress.Page) error {
	if page.Status/100 != 2 {
		return statusError(page.Status)
	}
	return nil
}
