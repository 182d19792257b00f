package devtools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"sandbox-mcp/internal/notes"
)

// Page is a session that follows a tab's loading and answers its dialogs.
type Page struct {
	*Session
	id      string // of the tab, and of its main frame
	loading bool
	quiet   bool // the document has made no request for half a second
	dialogs int
}

// Page attaches to a tab until ctx ends or the page is closed. Its notes go to ctx.
func (b Browser) Page(ctx context.Context, tabID string) (*Page, error) {
	s, err := b.Attach(ctx, tabID)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, s.Close)
	p := &Page{Session: s, id: tabID}
	s.onEvent = func(e Event) error { return p.follow(ctx, e) }
	p.post("Page.enable", params{})
	return p, nil
}

var errCrashed = errors.New("the page has crashed, perhaps for want of memory; open it again")

func (p *Page) follow(ctx context.Context, e Event) error {
	const maxDialogsNoted = 5
	var about struct{ FrameID, Name, Type, Message, Disposition, SuggestedFilename, DefaultPrompt string }
	_ = json.Unmarshal(e.Params, &about) // other events have other shapes
	switch e.Method {
	case "Inspector.targetCrashed":
		return errCrashed
	case "Page.javascriptDialogOpening":
		if p.dialogs++; p.dialogs <= maxDialogsNoted {
			notes.Addf(ctx, "The page's %.20s dialog was accepted: %.300q", about.Type, about.Message)
		}
		p.post("Page.handleJavaScriptDialog", params{"accept": true, "promptText": about.DefaultPrompt})
	}
	if about.FrameID != p.id {
		return nil
	}
	switch e.Method {
	case "Page.frameRequestedNavigation":
		p.loading = p.loading || about.Disposition == "currentTab"
	case "Page.frameStartedLoading":
		p.loading = true
	case "Page.frameStoppedLoading", "Page.navigatedWithinDocument":
		p.loading = false
	case "Page.lifecycleEvent":
		p.quiet = about.Name == "networkIdle" || p.quiet && about.Name != "init"
	}
	return nil
}

// within waits for done, and reports whether that came in time. It leaves a part of ctx's time for what follows.
func (p *Page) within(ctx context.Context, limit time.Duration, done func() bool) (bool, error) {
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)*3/4)
	}
	late := errors.New("late")
	ctx, cancel := context.WithTimeoutCause(ctx, limit, late)
	defer cancel()
	err := p.wait(ctx, done)
	if errors.Is(err, late) {
		return false, nil
	}
	return err == nil, err
}

func (p *Page) awaitLoad(ctx context.Context, limit time.Duration) error {
	loaded, err := p.within(ctx, limit, func() bool { return !p.loading })
	if err == nil && !loaded {
		notes.Addf(ctx, "The page is still loading.")
	}
	return err
}

// Open loads a URL, and then gives its scripts up to settle to finish their requests.
func (p *Page) Open(ctx context.Context, url string, settle time.Duration) error {
	p.post("Page.setLifecycleEventsEnabled", params{"enabled": true})
	p.post("Page.bringToFront", params{}) // or keys would go to the address bar
	follow := p.onEvent
	p.onEvent = func(e Event) error { // this is the way out of a crash
		if err := follow(e); !errors.Is(err, errCrashed) {
			return err
		}
		return nil
	}
	res, err := call[struct {
		ErrorText, LoaderID string
		IsDownload          bool
	}](ctx, p.Session, "Page.navigate", params{"url": url})
	p.onEvent = follow
	switch {
	case err != nil:
		return err
	case res.IsDownload:
		return errors.New("it is a download, not a page")
	case res.ErrorText != "" && res.ErrorText != "net::ERR_HTTP_RESPONSE_CODE_FAILURE": // that has a status to report
		return fmt.Errorf("%.80s", res.ErrorText)
	case res.LoaderID == "": // only the fragment changed
		return nil
	}
	p.quiet = false
	if err := p.awaitLoad(ctx, time.Hour); err != nil || p.loading {
		return err
	}
	_, err = p.within(ctx, settle, func() bool { return p.quiet && !p.loading })
	return err
}

// Settle waits until what an action changed is drawn, and any page that it led to is loaded.
func (p *Page) Settle(ctx context.Context) error {
	const drawn = `new Promise(done => { setTimeout(done, 500); requestAnimationFrame(() => requestAnimationFrame(done)) })`
	_, _ = evaluate[struct{}](ctx, p, drawn) // it fails if the document is replaced
	if !p.loading {
		return nil
	}
	if err := p.awaitLoad(ctx, 10*time.Second); err != nil || p.loading {
		return err
	}
	_, _ = evaluate[struct{}](ctx, p, drawn)
	return nil
}

// Document is what a page shows.
type Document struct {
	URL, Title, Type string
	Status           int // zero if it did not come by HTTP
}

// Document describes the page.
func (p *Page) Document(ctx context.Context) (Document, error) {
	return evaluate[Document](ctx, p, `({url: performance.getEntriesByType("navigation").filter(() => location.protocol == "chrome-error:")[0]?.name ?? location.href,
		title: document.title, type: document.contentType, status: performance.getEntriesByType("navigation")[0]?.responseStatus})`)
}
