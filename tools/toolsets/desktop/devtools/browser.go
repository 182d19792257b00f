// Package devtools drives Chromium through its DevTools protocol. The browser is
// hostile: what it sends is bounded, and never names a place to connect to.
// Start from Browser.
package devtools

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"time"
)

const (
	host       = "localhost" // Chromium refuses other names
	maxListing = 4 << 20
)

// Browser opens a connection to the browser's DevTools port.
type Browser func(context.Context) (io.ReadWriteCloser, error)

// Tab is one of the browser's pages.
type Tab struct{ ID, Type, URL, Title string }

// get reads one of the JSON documents that the browser serves.
func get[T any](ctx context.Context, b Browser, method, name string) (out T, err error) {
	stream, err := b(ctx)
	if err != nil {
		return out, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	request := http.Request{Method: method, URL: &url.URL{Host: host, Path: name}}
	var reply *http.Response
	if err = request.Write(stream); err == nil {
		reply, err = http.ReadResponse(bufio.NewReader(io.LimitReader(stream, maxListing)), &request)
	}
	if err == nil {
		defer reply.Body.Close()
		err = json.NewDecoder(reply.Body).Decode(&out)
	}
	if err != nil {
		return out, cmp.Or(context.Cause(ctx), fmt.Errorf("%w: %.200s", ErrClosed, err.Error()))
	}
	return out, nil
}

// Front returns the tab that was in front last. A browser that has just started gets time to open one.
func (b Browser) Front(ctx context.Context) (Tab, error) {
	for {
		tabs, err := get[[]Tab](ctx, b, http.MethodGet, "/json/list")
		if err != nil {
			return Tab{}, err
		}
		for _, tab := range tabs {
			if tab.Type == "page" {
				return tab, nil
			}
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Attach starts a session with a tab.
func (b Browser) Attach(ctx context.Context, tabID string) (*Session, error) {
	return b.open(ctx, "/devtools/page/"+url.PathEscape(tabID))
}

// Apart runs work on a new page that shares no cookies. The page
// ends with the connection that made it, so not even a kill leaves it behind.
func (b Browser) Apart(ctx context.Context, work func(*Page) error) error {
	version, err := get[struct{ WebSocketDebuggerURL string }](ctx, b, http.MethodGet, "/json/version")
	if err != nil {
		return err
	}
	owner, err := b.open(ctx, "/devtools/browser/"+url.PathEscape(path.Base(version.WebSocketDebuggerURL)))
	if err != nil {
		return err
	}
	defer owner.Close()
	made, err := call[struct{ BrowserContextID string }](ctx, owner, "Target.createBrowserContext", params{"disposeOnDetach": true})
	if err != nil {
		return err
	}
	if err := do(ctx, owner, "Browser.setDownloadBehavior", params{"behavior": "deny", "browserContextId": made.BrowserContextID}); err != nil {
		return err
	}
	target, err := call[struct{ TargetID string }](ctx, owner, "Target.createTarget",
		params{"url": "about:blank", "browserContextId": made.BrowserContextID, "width": 1280, "height": 800})
	if err != nil {
		return err
	}
	page, err := b.Page(ctx, target.TargetID)
	if err != nil {
		return err
	}
	defer page.Close()
	return work(page)
}
