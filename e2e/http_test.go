package e2e

import (
	"encoding/base64"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"sandbox-mcp/internal/testkit"
)

func TestHTTPGuards(t *testing.T) {
	home := host.project(t)
	c, server := httpServe(t, home, "--allow-host", "box.test")
	matches(t, c.url, `^http://127\.0\.0\.1:\d+$`)
	info, err := os.Stat(server.TokenFile)
	testkit.Check(t, err)
	equal(t, "the token file's mode", info.Mode().Perm(), 0o600)

	for _, request := range []string{"POST /mcp", "POST /v1/tools/exec", "POST /v1/exec", "GET /v1/events", "GET /v1/views/overview", "GET /metrics", "GET /openapi.json", "GET /ui/access"} {
		for _, header := range []string{"", "Bearer", "Bearer " + c.key + "x", "Basic " + c.key} {
			matches(t, c.expect(t, http.StatusUnauthorized, request, `{"command": "true"}`, "Authorization", header), "Authorization: Bearer")
		}
		matches(t, c.expect(t, http.StatusForbidden, request, `{"command": "true"}`, "Host", "other.test"), "--allow-host")
		for _, origin := range []string{"http://other.test", "http://127.0.0.1:1", "null"} {
			c.expect(t, http.StatusForbidden, request, `{"command": "true"}`, "Origin", origin)
		}
	}
	equal(t, "sandboxes after refusals alone", len(c.call(t, "list_all", nil).Sandboxes), 0)
	for _, name := range []string{"localhost:1", "LOCALHOST", "[::1]:80", "box.test"} {
		c.expect(t, http.StatusOK, "GET /v1/tools", "", "Host", name, "Origin", "http://"+name)
	}

	again, _ := httpServe(t, home)
	equal(t, "the token of a second server", again.key, c.key)
	own, _ := httpServe(t, home.With("SANDBOX_MCP_TOKEN=a-token-of-my-own-choosing", "SANDBOX_MCP_DISABLED_TOOLS=exec"))
	restClient{own.url, c.key}.expect(t, http.StatusUnauthorized, "GET /v1/tools", "")
	own.key = "a-token-of-my-own-choosing"
	own.expect(t, http.StatusNotFound, "POST /v1/tools/exec", `{"command": "true"}`)
	own.expect(t, http.StatusNotFound, "POST /v1/exec", `{"command": "true"}`)

	for pattern, attempt := range map[string][]string{
		"at least 16":         {"SANDBOX_MCP_TOKEN=short", "0"},
		"choose another port": {"SANDBOX_MCP_TOKEN=", strings.TrimPrefix(c.url, "http://")},
		"HOST:PORT":           {"SANDBOX_MCP_TOKEN=", "localhost"},
	} {
		if _, err := home.With(attempt[0]).Run("serve", "--http", attempt[1]); err == nil || !strings.Contains(err.Error(), pattern) {
			t.Errorf("%v: want an error with %q, got %v", attempt, pattern, err)
		}
	}
}

func TestHTTPTools(t *testing.T) {
	c, _ := httpServe(t, host.project(t))
	equal(t, "stdout", c.call(t, "exec", args{"command": "echo hi; exit 3"}).Stdout, "hi\n")
	c.expect(t, http.StatusOK, "POST /v1/tools/write_file", "\ufeff{\"path\": \"a\",\r\n\"content\": \"<b>\"}\r\n")
	equal(t, "a text result", c.expect(t, http.StatusOK, "POST /v1/tools/read_file", `{"path": "a"}`), `{"text":"<b>"}`+"\n")

	for _, bad := range []struct {
		status                 int
		request, body, pattern string
	}{
		{http.StatusBadRequest, "POST /v1/tools/exec", `command=ls`, "JSON object"},
		{http.StatusBadRequest, "POST /v1/tools/exec?sandbox=other", `{"command": "ls"}`, "in the body"},
		{http.StatusBadRequest, "POST /v1/exec", `[`, "JSON object"},
		{http.StatusBadRequest, "GET /v1/events?tail=-1", "", "0 to 10000"},
		{http.StatusUnprocessableEntity, "POST /v1/tools/exec", ``, "`command` is required"},
		{http.StatusUnprocessableEntity, "POST /v1/tools/read_file", `{"path": "absent"}`, "absent"},
		{http.StatusUnprocessableEntity, "POST /v1/exec", `{"command": "ls", "workdir": "/absent"}`, "/absent"},
		{http.StatusNotFound, "POST /v1/tools/absent", ``, "the tools are"},
		{http.StatusNotFound, "GET /v2", ``, "openapi"},
		{http.StatusMethodNotAllowed, "GET /v1/tools/exec", ``, "takes POST"},
	} {
		matches(t, decode[struct{ Error string }](t, c.expect(t, bad.status, bad.request, bad.body)).Error, bad.pattern)
	}
	matches(t, c.expect(t, http.StatusRequestEntityTooLarge, "POST /v1/tools/exec", strings.Repeat(" ", 32<<20+1), "Expect", "100-continue"), "in parts")

	matches(t, c.expect(t, http.StatusOK, "GET /metrics", ""),
		`(?m)^sandbox_mcp_tool_calls_total{tool="read_file",outcome="ok"} 1$`, `(?m)^sandbox_mcp_tool_calls_total{tool="read_file",outcome="error"} 1$`,
		`(?m)^sandbox_mcp_tool_call_duration_seconds_bucket{tool="read_file",le="\+Inf"} 2$`,
		`(?m)^sandbox_mcp_sandboxes{state="running"} 1$`, `(?m)^sandbox_mcp_sandbox_memory_bytes{sandbox="default"} [1-9]`)

	t.Run("OpenAPI describes every tool, and real results", func(t *testing.T) {
		type body struct {
			Content map[string]struct{ Schema *jsonschema.Schema }
		}
		paths := decode[struct {
			Paths map[string]struct {
				Post struct {
					RequestBody body
					Responses   map[string]body
				}
			}
		}](t, c.expect(t, http.StatusOK, "GET /openapi.json", "")).Paths
		for _, tool := range decode[struct{ Tools []struct{ Name string } }](t, c.expect(t, http.StatusOK, "GET /v1/tools", "")).Tools {
			if paths["/v1/tools/"+tool.Name].Post.RequestBody.Content == nil {
				t.Errorf("%s is not described", tool.Name)
			}
		}
		for tool, a := range map[string]args{"exec": {"command": "true"}, "bg": {"command": "true"}, "status": nil, "stats": nil, "history": nil, "network_info": nil, "env": nil, "run": {"code": "touch a"}} {
			schema, err := paths["/v1/tools/"+tool].Post.Responses["200"].Content["application/json"].Schema.Resolve(nil)
			testkit.Check(t, err)
			if err := schema.Validate(decode[args](t, c.expect(t, http.StatusOK, "POST /v1/tools/"+tool, httpEncode(t, a)))); err != nil {
				t.Errorf("%s: %v", tool, err)
			}
		}
	})
}

func TestHTTPCallersMayWait(t *testing.T) {
	c, _ := httpServe(t, host.project(t).With("SANDBOX_MCP_REPLY_WITHIN=1s"))
	waited := decode[testkit.Fields](t, c.expect(t, http.StatusOK, "POST /v1/tools/exec?wait=true", `{"command": "sleep 1.2; echo done"}`))
	equal(t, "stdout and job", waited.Stdout+waited.Job, "done\n")
	slow := decode[testkit.Fields](t, c.expect(t, http.StatusAccepted, "POST /v1/tools/run", `{"code": "sleep 600", "timeout": 600}`))
	c.call(t, "kill", args{"name": slow.Job})
}

func TestHTTPStreams(t *testing.T) {
	home := host.project(t)
	c, _ := httpServe(t, home)
	stdio := connect(t, home)
	collect := func(t *testing.T, query string, a args) (stdout []string, last testkit.Fields) {
		for line := range strings.Lines(c.expect(t, http.StatusOK, "POST /v1/exec"+query, httpEncode(t, a))) {
			last = decode[testkit.Fields](t, line)
			stdout = append(stdout, last.Stdout)
		}
		return stdout, last
	}

	t.Run("output comes before the end", func(t *testing.T) {
		_, lines, _ := c.open(t, "POST /v1/exec", httpEncode(t, args{"command": "cat; " + untilExists("go") + "; echo two >&2; exit 3", "stdin": "one"}))
		equal(t, "the first line", httpLine(t, lines, ""), `{"stdout":"one"}`)
		matches(t, c.expect(t, http.StatusOK, "GET /v1/views/overview", ""), `"running_commands":\[{"command":"cat; until`)
		stdio.sh(t, "touch go")
		equal(t, "the second", httpLine(t, lines, ""), `{"stderr":"two\n"}`)
		matches(t, httpLine(t, lines, ""), `^{"exit_code":3,`)
	})
	t.Run("characters and bytes stay whole", func(t *testing.T) {
		text, _ := collect(t, "", args{"command": `printf '\342\202'; sleep 0.1; printf '\254\342'`})
		equal(t, "the text", strings.Join(text, ""), "€\ufffd")
		exact, _ := collect(t, "?encoding=base64", args{"command": `printf '\0\377'`})
		equal(t, "the bytes", exact[0], base64.StdEncoding.EncodeToString([]byte{0, 255}))
	})
	t.Run("a timeout or hanging up kills", func(t *testing.T) {
		_, last := collect(t, "", args{"command": "sleep 600", "timeout": 0.2})
		if !last.TimedOut || *last.ExitCode != 124 {
			t.Errorf("want a timeout, got %+v", last)
		}
		_, lines, hangUp := c.open(t, "POST /v1/exec", `{"command": "sleep 600 & echo $! >pid; echo ready; wait"}`)
		httpLine(t, lines, `{"stdout":"ready`)
		hangUp()
		stdio.await(t, gone("pid"))
	})
	t.Run("events come from every server, resume, and hide secrets", func(t *testing.T) {
		stdio.sh(t, ": before kept-from-everyone")
		_, events, _ := c.open(t, "GET /v1/events?kind=exec&sandbox=default", "")
		stdio.execIn(t, "other", ": elsewhere")
		stdio.sh(t, ": first")
		stdio.sh(t, ": second kept-from-everyone")
		id := httpLine(t, events, "id: ")
		matches(t, httpLine(t, events, "data: "), `"subject":": first"`)

		_, err := home.Feed("kept-from-everyone", "secret", "set", "HIDDEN")
		testkit.Check(t, err)
		for _, resumed := range [][]string{{"?kind=exec", "Last-Event-ID", id}, {"?kind=exec&tail=1"}} {
			_, events, _ = c.open(t, "GET /v1/events"+resumed[0], "", resumed[1:]...)
			matches(t, httpLine(t, events, "data: "), `"subject":": second \[.*HIDDEN`)
		}
		lacks(t, "streamed output", c.expect(t, http.StatusOK, "POST /v1/exec", `{"command": "echo $HIDDEN"}`), "kept-from-everyone")
	})
}

func TestHTTPPythonClient(t *testing.T) {
	testkit.Check(t, testkit.Need("python3"))
	home := host.project(t)
	c, _ := httpServe(t, home)
	source, err := os.ReadFile("../clients/python/sandbox_mcp.py")
	testkit.Check(t, err)
	equal(t, "the client that the server hands out", c.expect(t, http.StatusOK, "GET /sandbox_mcp.py", ""), string(source))

	tests := exec.CommandContext(t.Context(), "python3", "-B", "-S", "-W", "error", "-m", "unittest")
	tests.Dir, tests.Env = "../clients/python", append(os.Environ(), "SANDBOX_MCP_URL="+c.url, "SANDBOX_MCP_HOME="+home.Dir, "SANDBOX_MCP_TOKEN=")
	output, err := tests.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	matches(t, string(output), `Ran [1-9]`)
}
