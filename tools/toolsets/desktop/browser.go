package desktop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/plural"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/sandbox"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets/desktop/devtools"
)

type browserInput struct {
	Action     string `arg:"action" enum:"open,text,console,errors,click,fill,evaluate,devtools"`
	URL        string `arg:"url" default:"" about:"Opened first, with any action"`
	Selector   string `arg:"selector" default:"" about:"CSS, or text=WORDS for what an element or its label says"`
	Value      string `arg:"value" default:"" about:"For fill: text, an option, or true or false"`
	Expression string `arg:"expression" default:"" about:"JavaScript, which may await"`
	Method     string `arg:"method" default:"" about:"For devtools, such as Page.reload"`
	Params     string `arg:"params" default:"" about:"Its parameters, as JSON"`
	Timeout    int    `arg:"timeout" default:"30" max:"3600" about:"Seconds"`
	tools.Target
}

func (in browserInput) check() error {
	need := func(name, value string) error {
		if strings.TrimSpace(value) == "" {
			return fmt.Errorf("%s needs `%s`", in.Action, name)
		}
		return nil
	}
	switch in.Action {
	case "open":
		return need("url", in.URL)
	case "click", "fill":
		return need("selector", in.Selector)
	case "evaluate":
		return need("expression", in.Expression)
	case "devtools":
		return cmp.Or(need("method", in.Method), checkParams(in.Params))
	}
	return nil
}

type browserOutput struct {
	URL    string `json:"url"`
	Title  string `json:"title"`
	Status int    `json:"status,omitempty"`
	Result string `json:"result"`
}

func (o browserOutput) Text() string {
	head := strings.TrimSpace(o.Title + "\n" + o.URL)
	if o.Status >= 400 {
		head += fmt.Sprintf(" (status %d)", o.Status)
	}
	return strings.TrimSpace(head + "\n\n" + o.Result)
}

// withBrowser starts the browser if need be, and then gives work a limited time.
func (p *program) withBrowser(ctx context.Context, s *tools.Service, in tools.Target, limit time.Duration, late error, work func(context.Context, devtools.Browser) error) error {
	first, err := p.ensure(ctx, s, in.Sandbox)
	if err != nil {
		return err
	}
	first.Close()
	defer noteRefusals(ctx, s, in)
	b := devtools.Browser(func(ctx context.Context) (io.ReadWriteCloser, error) {
		return p.dial(ctx, s.Sandbox(in.Sandbox, sandbox.IfRunning))
	})
	ctx, cancel := context.WithTimeoutCause(ctx, limit, late)
	defer cancel()
	if err := work(ctx, b); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// noteRefusals names the hosts that a page was refused.
func noteRefusals(ctx context.Context, s *tools.Service, in tools.Target) {
	_, _ = keeper.NoteRefusals.Call(ctx, s.Sandbox(in.Sandbox, sandbox.IfRunning), wire.None{}) // a sandbox that has stopped has none
}

func browser(ctx context.Context, s *tools.Service, in browserInput) (out browserOutput, _ error) {
	if err := in.check(); err != nil {
		return out, err
	}
	limit := time.Duration(cmp.Or(in.Timeout, 3600)) * time.Second
	late := chromium.explain(fmt.Errorf("the page did not answer within the `timeout` of %v. It may be busy, or show a dialog: "+
		"take a `screenshot`, and answer with `input`", limit))
	err := chromium.withBrowser(ctx, s, in.Target, limit, late, func(ctx context.Context, b devtools.Browser) (err error) {
		if in.Action != "devtools" || in.URL != "" {
			out, err = in.onPage(ctx, s, b)
		}
		if in.Action == "devtools" && err == nil {
			out, err = in.pass(ctx, s, b)
		}
		return err
	})
	if err != nil {
		return out, err
	}
	secrets := tools.SecretsOf(ctx) // masked first, so that no cut hides one
	out.URL, out.Title = fmt.Sprintf("%.500s", secrets.Mask(out.URL)), fmt.Sprintf("%.500s", secrets.Mask(out.Title))
	if out.Result = secrets.Mask(out.Result); len(out.Result) > s.Config.MaxOutput {
		notes.Addf(ctx, "This is the first %d of %d bytes. Ask for less, as with a `selector`.", s.Config.MaxOutput, len(out.Result))
		out.Result = string(clip.TrimEnd([]byte(out.Result[:s.Config.MaxOutput])))
	}
	return out, nil
}

func (in browserInput) onPage(ctx context.Context, s *tools.Service, b devtools.Browser) (out browserOutput, _ error) {
	tab, err := b.Front(ctx)
	if err != nil {
		return out, err
	}
	page, err := b.Page(ctx, tab.ID)
	if err != nil {
		return out, err
	}
	defer page.Close()
	if in.URL != "" {
		if err := open(ctx, page, complete(in.URL), 2*time.Second); err != nil {
			return out, fmt.Errorf("open %.200q: %w", in.URL, err)
		}
	}
	if out.Result, err = in.act(ctx, page, s.Config.MaxOutput); errors.Is(err, devtools.ErrClosed) && in.Action == "click" {
		return browserOutput{Result: "The tab has closed."}, nil
	} else if err != nil {
		return out, fmt.Errorf("%s: %w", strings.TrimSpace(fmt.Sprintf("%s %.200s", in.Action, in.Selector)), err)
	}
	doc, err := page.Document(ctx)
	if err != nil { // the action is done, and the page is on its way elsewhere
		doc = devtools.Document{URL: tab.URL}
	}
	out.URL, out.Title, out.Status = doc.URL, doc.Title, doc.Status
	if in.Action == "click" {
		if front, err := b.Front(ctx); err == nil && front.ID != tab.ID {
			notes.Addf(ctx, "Another tab is now in front, and later calls go to it. Close it with the DevTools method Page.close.")
		}
	}
	return out, nil
}

func (in browserInput) act(ctx context.Context, page *devtools.Page, size int) (result string, err error) {
	switch in.Action {
	case "open", "text":
		return page.Text(ctx, in.Selector)
	case "console", "errors":
		return console(ctx, page, in.Action == "errors", size)
	case "click":
		err = page.Click(ctx, in.Selector)
	case "fill":
		err = page.Fill(ctx, in.Selector, in.Value)
	case "evaluate":
		result, err = page.Evaluate(ctx, in.Expression)
	}
	if err != nil {
		return "", err
	}
	return result, page.Settle(ctx)
}

func console(ctx context.Context, page *devtools.Page, onlyErrors bool, size int) (string, error) {
	lines, omitted, err := page.Console(ctx, onlyErrors, size)
	if len(lines) > 1 && len(strings.Join(lines, "\n")) > size {
		lines, omitted = lines[1:], omitted+1
	}
	if omitted > 0 {
		notes.Addf(ctx, "This leaves out %s.", plural.Of(omitted, "earlier message"))
	}
	return cmp.Or(strings.Join(lines, "\n"), "None since the page loaded."), err
}

// open adds the way out to the usual failures.
func open(ctx context.Context, page *devtools.Page, address string, settle time.Duration) error {
	err := page.Open(ctx, address, settle)
	if err != nil && strings.HasSuffix(err.Error(), "ERR_CONNECTION_REFUSED") {
		err = fmt.Errorf("%w; start the server with `bg`, and wait for it with `logs`", err)
	}
	return err
}

// complete makes a URL of a path in the sandbox, or of an address with no scheme.
func complete(address string) string {
	address = strings.TrimSpace(address)
	scheme, rest, hasColon := strings.Cut(address, ":")
	switch {
	case strings.HasPrefix(address, "/"):
		return (&url.URL{Scheme: "file", Path: address}).String()
	case strings.HasPrefix(rest, "//") && !strings.ContainsAny(scheme, "./"), hasColon && (scheme == "about" || scheme == "data"):
		return address
	}
	if u, err := url.Parse("//" + address); err == nil && (u.Port() != "" || !strings.Contains(u.Host, ".") || net.ParseIP(u.Host) != nil) {
		return "http://" + address
	}
	return "https://" + address
}
