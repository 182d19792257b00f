package egress

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"sandbox-mcp/internal/egress/rule"
)

// The limits of Fetch.
const (
	MaxPageSize  = 10 << 20 // after decompression
	fetchTimeout = 30 * time.Second
	maxRedirects = 10
)

// Page is a server's reply to Fetch.
type Page struct {
	URL         string // after redirects
	Status      int
	ContentType string
	Body        []byte
}

// Fetch gets a URL as if the guest had, judging each redirect afresh. It adds no secret.
func (g *Gateway) Fetch(ctx context.Context, address string) (page Page, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, fmt.Errorf("the server took more than %v", fetchTimeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return page, errors.Unwrap(err)
	}
	req.Header = http.Header{
		"User-Agent": {"Mozilla/5.0 (compatible; sandbox-mcp)"}, "Accept-Encoding": {"gzip"},
		"Accept": {"text/markdown, text/html, application/json;q=0.9, */*;q=0.8"},
	}
	client := http.Client{Transport: judged{g}, CheckRedirect: func(_ *http.Request, before []*http.Request) error {
		if len(before) > maxRedirects {
			return fmt.Errorf("it redirects more than %d times", maxRedirects)
		}
		return nil
	}}
	reply, err := client.Do(req)
	if err != nil {
		return page, cmp.Or(context.Cause(ctx), errors.Unwrap(err))
	}
	defer reply.Body.Close()
	page = Page{URL: reply.Request.URL.Redacted(), Status: reply.StatusCode, ContentType: reply.Header.Get("Content-Type")}
	if page.Body, err = readPage(reply); err != nil {
		return Page{}, cmp.Or(context.Cause(ctx), err)
	}
	return page, nil
}

func readPage(reply *http.Response) (body []byte, err error) {
	var r io.Reader = reply.Body
	if reply.Header.Get("Content-Encoding") == "gzip" {
		if r, err = gzip.NewReader(r); err != nil {
			return nil, err
		}
	}
	if reply.ContentLength <= MaxPageSize {
		body, err = io.ReadAll(io.LimitReader(r, MaxPageSize+1))
	}
	if reply.ContentLength > MaxPageSize || len(body) > MaxPageSize {
		return nil, fmt.Errorf("it is over the limit of %d MiB; download it in the sandbox instead", MaxPageSize>>20)
	}
	return body, err
}

// judged sends each request along a route of its own.
type judged struct{ gateway *Gateway }

func (j judged) RoundTrip(req *http.Request) (*http.Response, error) {
	port, err := rule.PortOf(req.URL)
	if err != nil {
		return nil, err
	}
	t, err := j.gateway.parseTarget(req.URL.Hostname(), port)
	if err != nil {
		return nil, err
	}
	r, err := j.gateway.route(req.Context(), j.gateway.decide(t))
	if err != nil {
		return nil, err
	}
	transport := r.transport(r.dial)
	transport.DisableKeepAlives = true
	return transport.RoundTrip(req)
}
