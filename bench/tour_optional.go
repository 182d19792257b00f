package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/creack/pty"

	"sandbox-mcp/internal/testkit"
)

const webHost = "web.test"

// webPage returns about size kilobytes of HTML, with a field that has the focus.
func webPage(size int) string {
	const paragraph = `<p>Some <b>words</b>, and <a href="/page">a link</a> too.</p>   `
	return "<title>A page</title><input autofocus>" + strings.Repeat(paragraph, size<<10/len(paragraph))
}

// webSite serves /page/SIZE, and as a SearXNG server gives as many results as the query says.
func webSite() http.Handler {
	site := http.NewServeMux()
	site.HandleFunc("/page/{size}", func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.PathValue("size"))
		w.Header().Set("Content-Type", "text/html")
		_, _ = io.WriteString(w, webPage(size)) // the caller reports a failure
	})
	site.HandleFunc("/search", func(w http.ResponseWriter, r *http.Request) {
		count, _ := strconv.Atoi(r.FormValue("q"))
		result := args{"title": "A page", "url": "https://" + webHost + "/page/1", "content": text(1 << 10)}
		_ = json.NewEncoder(w).Encode(args{"results": slices.Repeat([]args{result}, count)})
	})
	return site
}

// withWebAndHost runs work on a project that reaches webSite, and may run cat on the host.
func withWebAndHost(work func(*client) (samples, error)) (samples, error) {
	internet, err := testkit.NewInternet(webSite())
	if err != nil {
		return nil, err
	}
	settings := fmt.Sprintf("allow = [%q]\n[web]\nsearxng = 'https://%[1]s'", webHost)
	s, err := withNetwork(settings, append(internet.Env(), "SANDBOX_MCP_TOOLSETS=core,web,host,graph"), func(c *client) (samples, error) {
		if err := allowCommand(c.home, "cat *"); err != nil {
			return nil, err
		}
		return work(c)
	})
	return s, errors.Join(err, internet.Close())
}

// allowCommand approves a pattern as a person does, at a terminal.
func allowCommand(home *testkit.Home, pattern string) error {
	cmd := home.Command("allow", "command", pattern)
	cmd.SysProcAttr = nil
	terminal, err := pty.Start(cmd)
	if err != nil {
		return err
	}
	defer terminal.Close()
	_, err = terminal.WriteString("y\n")
	screen, _ := io.ReadAll(terminal) // a terminal ends with an error
	if err = errors.Join(err, cmd.Wait()); err != nil {
		return fmt.Errorf("allow %s: %w: %s", pattern, err, screen)
	}
	return nil
}

func (t *tour) webHostAndGraph() {
	t.time("fetch_webpage", args{"url": fmt.Sprintf("https://%s/page/%d", webHost, t.size)})
	t.time("web_search", args{"query": strconv.Itoa(t.size), "limit": 30})

	t.writeSource()
	t.time("host_file_write", args{"path": "text", "content": text(t.size << 10)})
	t.time("host_file_read", args{"path": "text"})
	t.time("host_file_list", args{"path": "source"})
	t.time("host_exec", args{"argv": []string{"cat", "text"}})
	t.time("list_host_access", args{})
	t.check(os.Remove(filepath.Join(t.project, "text")))

	t.prepare("batch_write", args{"files": t.files()})
	graph := t.time("run_graph", args{"steps": []args{
		{"id": "make", "command": "mkdir made && cp file-* made", "outputs": []string{"made"}},
		{"id": "use", "command": "cat made/* | wc", "depends_on": []string{"make"}},
	}})
	if graph.State != "succeeded" {
		t.check(fmt.Errorf("run_graph: the graph is %q", graph.State))
	}
	t.prepare("exec", args{"command": "rm -r file-* /tmp/graph-*"})
}

// withDesktop runs work on a sandbox that has a screen and a browser.
func withDesktop(work func(*client) (samples, error)) (samples, error) {
	return container.with(func(c *client) (samples, error) {
		if _, err := c.call("install", args{"packages": "xvfb openbox chromium fonts-liberation"}); err != nil {
			return nil, err
		}
		return work(c)
	}, "SANDBOX_MCP_TOOLSETS=core,desktop", "SANDBOX_MCP_REPLY_WITHIN=20m")()
}

// openPage is not timed, since opening is mostly a fixed wait for the page's requests to end.
func (t *tour) openPage() {
	t.prepare("write_file", args{"path": "page.html", "content": webPage(t.size)})
	t.prepare("browser", args{"action": "open", "url": "/workspace/page.html"})
}

func (t *tour) desktop() {
	t.time("browser", args{"action": "text"})
	t.time("screenshot", args{})
	t.time("input", args{"action": "type", "text": strings.Repeat("x", t.size)})
	t.prepare("browser", args{"action": "evaluate", "expression": "document.querySelector('input').value = ''"})
}
