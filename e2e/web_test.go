package e2e

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

const webArticle = `<!doctype html><title>The
guide</title><nav><a href=/>Home</a></nav><script>menu()</script>
<main><h1>Install</h1><p>See <a href="next">the next page</a>.<p hidden>Unseen</p>
<pre><code class="language-sh">make  build</code></pre>
<table><tr><th>key<th>use<tr><td>pool<td>spares</table></main><footer>Legal</footer>`

func webSite() http.Handler {
	mux := http.NewServeMux()
	serve := func(path, kind, body string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", kind)
			fmt.Fprint(w, body)
		})
	}
	serve("/docs/guide", "text/html", webArticle)
	serve("/latin", "text/html; charset=iso-8859-1", "<p>caf\xe9")
	serve("/long", "text/plain", strings.Repeat("é and a line\n", 6000))
	serve("/picture", "image/png", "\x89PNG\r\n\x1a\n")
	serve("/nested", "text/html", strings.Repeat("<div>", 100_000))
	mux.Handle("/moved", http.RedirectHandler("https://allowed.test/docs/guide", http.StatusFound))
	mux.Handle("/away", http.RedirectHandler("https://other.test/docs/guide", http.StatusFound))
	mux.Handle("/file", http.RedirectHandler("file:///etc/passwd", http.StatusFound))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	mux.HandleFunc("/bomb", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		fmt.Fprint(packed, strings.Repeat(" ", 11<<20))
	})
	mux.HandleFunc("/searx/search", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("format") != "json" || r.FormValue("q") == "no json" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, `{"results": [{"title": %q, "url": "https://a.test", "content": "two\nlines"}, {"title": "Second"}]}`, r.FormValue("q"))
	})
	return mux
}

func TestWebToolset(t *testing.T) {
	internet, err := testkit.NewInternet(webSite())
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, internet.Close()) })
	w := &world{Internet: internet}
	home := w.project(t, host, "[network]\nallow = ['allowed.test']\n[web]\nsearxng = 'https://allowed.test/searx/'")
	if out, err := home.Run("call", "web_search", "query=a"); err == nil {
		t.Errorf("the toolset is on by default: %s", out)
	}
	c := connect(t, home.With("SANDBOX_MCP_TOOLSETS=core,web"))
	c.sh(t, "true")
	page := func(path string) args { return args{"url": "allowed.test" + path} }

	t.Run("markdown", func(t *testing.T) {
		equal(t, "page", c.call(t, "fetch_webpage", args{"url": "http://allowed.test/moved"}).Text,
			"The guide\nhttps://allowed.test/docs/guide (page 1 of 1)\n\n# Install\n\nSee [the next page](https://allowed.test/docs/next).\n\n"+
				"```sh\nmake  build\n```\n\n| key | use |\n|---|---|\n| pool | spares |")
		matches(t, c.call(t, "fetch_webpage", page("/latin")).Text, "café$")
	})
	t.Run("pages", func(t *testing.T) {
		lines := 0
		for n := range 3 {
			lines += strings.Count(c.call(t, "fetch_webpage", args{"url": "allowed.test/long", "page": n + 1}).Text, "é and a line")
		}
		equal(t, "lines", lines, 6000)
		c.refuses(t, "fetch_webpage", args{"url": "allowed.test/long", "page": 4}, "the last is 3")
	})
	t.Run("policy", func(t *testing.T) {
		c.refuses(t, "fetch_webpage", args{"url": "other.test"}, `other\.test`, "request_egress")
		c.refuses(t, "fetch_webpage", page("/away"), `other\.test`, "request_egress")
		w.neverSaw(t, "other.test")
	})
	t.Run("limits", func(t *testing.T) {
		for path, want := range map[string]string{
			"/file": "not an http", "/loop": "more than 10 times", "/bomb": "10 MiB", "/picture": "image/png, not text", "/absent": "404", "/nested": "512",
		} {
			c.refuses(t, "fetch_webpage", page(path), want)
		}
	})
	t.Run("search", func(t *testing.T) {
		equal(t, "results", c.call(t, "web_search", args{"query": "a & b", "limit": 1}).Text, "1. a & b\n   https://a.test\n   two lines\n")
		c.refuses(t, "web_search", args{"query": "no json"}, "search.formats")
	})
}
