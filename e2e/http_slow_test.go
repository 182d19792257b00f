//go:build slow

package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// httpScripts returns a function that runs a script of testdata/http, which must succeed, with its packages.
func httpScripts(t *testing.T) func(t *testing.T, words ...string) string {
	const source = "../testdata/http"
	modules, err := testkit.NodeModules(source)
	testkit.Check(t, err)
	dir := t.TempDir()
	testkit.Check(t, os.CopyFS(dir, os.DirFS(source)))
	testkit.Check(t, os.Symlink(modules, filepath.Join(dir, "node_modules")))
	return func(t *testing.T, words ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "node", words...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return string(output)
	}
}

// The suite's other scenarios want tools, prompts and resources of its own.
func TestSlowHTTPConformance(t *testing.T) {
	node := httpScripts(t)
	c, _ := httpServe(t, host.project(t))
	target, err := url.Parse(c.url)
	testkit.Check(t, err)
	// The suite cannot send a token. This adds one, and passes Host and Origin on as they are.
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = httpBearer(c.key)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // else a quick answer closes the body that the proxy is still reading
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	for _, scenario := range []string{"server-initialize", "ping", "tools-list", "resources-list", "server-sse-multiple-streams", "dns-rebinding-protection"} {
		t.Run(scenario, func(t *testing.T) {
			matches(t, node(t, "conformance.mjs", "server", "--url", front.URL+"/mcp", "--scenario", scenario), `Passed: [1-9]/\d, 0 failed, 0 warnings`)
		})
	}
}

func TestSlowHTTPOnAVM(t *testing.T) {
	c, _ := httpServe(t, vm.project(t))
	matches(t, c.expect(t, http.StatusOK, "POST /v1/exec", `{"command": "printf hi"}`), `^{"stdout":"hi"}\n{"exit_code":0,`)
	c.call(t, "bg", args{"name": "clock", "command": "echo tick; sleep 600"})
	eventually(t, "the job and its output", func() bool {
		return strings.Contains(c.expect(t, http.StatusOK, "GET /v1/views/overview", ""), `"running_jobs":["clock"]`) &&
			strings.Contains(c.expect(t, http.StatusOK, "GET /v1/views/job?name=clock", ""), "tick")
	})
	c.call(t, "pause", nil)
	matches(t, c.expect(t, http.StatusUnprocessableEntity, "GET /v1/views/job?name=clock", ""), "paused")
	c.expect(t, http.StatusOK, "GET /v1/views/connections", "")
	matches(t, c.expect(t, http.StatusOK, "GET /metrics", ""), `sandboxes{state="paused"} 1`)
}

func TestSlowDashboard(t *testing.T) {
	testkit.Check(t, testkit.Need("chromium"))
	chromium, _ := exec.LookPath("chromium")
	node := httpScripts(t)
	home := host.project(t)
	agent, _ := httpServe(t, home)
	run := uiStart(t, home, true)
	t.Setenv("DASHBOARD_TEST", httpEncode(t, args{
		"chromium": chromium, "api": agent.url, "token": agent.key, "project": home.Project,
		"callerLink": uiLink(t, run.stdout), "approverLink": uiLink(t, run.screen),
	}))
	t.Log(node(t, "dashboard.mjs"))
}
