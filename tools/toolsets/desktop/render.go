package desktop

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"sandbox-mcp/internal/egress"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets/desktop/devtools"
)

const (
	renderTimeout = 30 * time.Second
	renderSettle  = 5 * time.Second
)

// Render returns a web page as its scripts leave it. It needs Chromium in the
// sandbox but no screen, and shares no cookies with any other page.
func Render(ctx context.Context, s *tools.Service, in tools.Target, address string) (out egress.Page, err error) {
	if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return out, errors.New("it is not an http or https URL")
	}
	late := fmt.Errorf("the page took more than %v", renderTimeout)
	err = headless.withBrowser(ctx, s, in, renderTimeout, late, func(ctx context.Context, b devtools.Browser) error {
		return b.Apart(ctx, func(page *devtools.Page) error {
			if err := open(ctx, page, address, renderSettle); err != nil {
				return err
			}
			out, err = readRendered(ctx, page)
			return err
		})
	})
	return out, err
}

func readRendered(ctx context.Context, page *devtools.Page) (out egress.Page, _ error) {
	doc, err := page.Document(ctx)
	if err != nil {
		return out, err
	}
	var text string
	switch out = (egress.Page{URL: doc.URL, Status: doc.Status, ContentType: "text/html"}); {
	case doc.Status == 0: // a script went on to a page that could not be loaded
		err = fmt.Errorf("it leads to %.200q, which did not load", doc.URL)
	case strings.Contains(doc.Type, "html"):
		text, err = page.HTML(ctx)
	case doc.Status/100 == 2: // otherwise the status says more
		err = fmt.Errorf("it is %.80s, which has no scripts; leave `render` out", doc.Type)
	}
	out.Body = []byte(text)
	return out, err
}
