package e2e

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"sandbox-mcp/internal/testkit"
)

// uiRun is a running `ui` whose stdout is a pipe, with a controlling terminal if one was asked for.
type uiRun struct {
	stdout, screen *bufio.Reader
	keyboard       io.Writer
	stop           func()
}

func uiStart(t *testing.T, home *testkit.Home, withTerminal bool) (run uiRun) {
	t.Helper()
	cmd := home.Command("ui")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: withTerminal}
	if withTerminal {
		terminal, device, err := pty.Open()
		testkit.Check(t, err)
		defer device.Close()
		t.Cleanup(func() { terminal.Close() })
		cmd.Stdin, run.screen, run.keyboard = device, bufio.NewReader(terminal), terminal
	}
	stdout, err := cmd.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())
	run.stdout, run.stop = bufio.NewReader(stdout), func() { _ = cmd.Process.Signal(syscall.SIGINT) }
	hung := time.AfterFunc(5*testkit.Patience, run.stop)
	t.Cleanup(func() {
		hung.Stop()
		run.stop()
		testkit.Check(t, cmd.Wait())
	})
	return run
}

func uiLink(t *testing.T, from *bufio.Reader) string {
	t.Helper()
	return "http://" + httpLine(t, from, "http://")
}

// uiRedeem does what the page does with a link, and checks that it cannot be done twice.
func uiRedeem(t *testing.T, link string) restClient {
	t.Helper()
	url, code, _ := strings.Cut(link, "/#link=")
	c, body := restClient{url, code}, httpEncode(t, args{"code": code})
	c.expect(t, http.StatusUnauthorized, "GET /v1/views/overview", "")
	c.key = decode[struct{ Key string }](t, c.expect(t, http.StatusOK, "POST /ui/redeem", body)).Key
	matches(t, c.expect(t, http.StatusUnauthorized, "POST /ui/redeem", body), "has been used")
	return c
}

func TestUIGivesApprovalOnlyToATerminal(t *testing.T) {
	home := host.project(t)
	programs := t.TempDir()
	browser := filepath.Join(programs, "xdg-open")
	testkit.Check(t, os.WriteFile(browser, []byte("#!/bin/sh\necho \"$1\" >\"$0.new\" && mv \"$0.new\" \"$0.link\"\n"), 0o755))
	run := uiStart(t, home.With("DISPLAY=:0", "PATH="+programs+":"+os.Getenv("PATH")), true)
	var opened []byte
	eventually(t, "the browser", func() bool {
		opened, _ = os.ReadFile(browser + ".link")
		return opened != nil
	})

	const grant = `{"host": "asked.test"}`
	token, _ := httpServe(t, home)
	const request, egress = "POST /v1/tools/request_egress", `{"host": "asked.test", "reason": "a test"}`
	person := uiRedeem(t, uiLink(t, run.screen))
	answer := decode[struct{ Question struct{ ID string } }](t, person.expect(t, http.StatusConflict, request, egress)).Question.ID + "=always"
	for _, c := range []restClient{
		token, uiRedeem(t, uiLink(t, run.stdout)), uiRedeem(t, strings.TrimSpace(string(opened))), uiRedeem(t, uiLink(t, uiStart(t, home, false).stdout)),
	} {
		matches(t, c.expect(t, http.StatusForbidden, "POST /ui/hosts/always", grant), "in a terminal")
		matches(t, c.expect(t, http.StatusUnprocessableEntity, request, egress, "Sandbox-Answers", answer), "allow host")
		equal(t, "approvals", len(c.call(t, "network_info", nil).Policy.Approved), 0)
	}

	person.expect(t, http.StatusConflict, request, `{"host": "other.test", "reason": "a test"}`, "Sandbox-Answers", answer)
	person.expect(t, http.StatusOK, request, egress, "Sandbox-Answers", answer)
	equal(t, "approvals", token.call(t, "network_info", nil).Policy.Approved, []string{"asked.test"})
	_, err := io.WriteString(run.keyboard, "\n")
	testkit.Check(t, err)
	uiRedeem(t, uiLink(t, run.screen)).expect(t, http.StatusOK, "POST /ui/hosts/revoke", grant)
	equal(t, "approvals", len(token.call(t, "network_info", nil).Policy.Approved), 0)
}

func TestUIWatchingKeepsNothingAwake(t *testing.T) {
	home := host.project(t)
	c := uiRedeem(t, uiLink(t, uiStart(t, home, false).stdout))
	_, err := home.With("SANDBOX_MCP_IDLE_TTL=2s").Run("call", "bg", "name=clock", "command=echo tick; sleep 600")
	testkit.Check(t, err)
	watch := func() (overview string) {
		c.open(t, "GET /v1/views/job?name=clock", "")
		c.open(t, "GET /v1/views/changes", "")
		c.expect(t, http.StatusOK, "GET /v1/views/connections", "")
		c.expect(t, http.StatusOK, "GET /metrics", "")
		return c.expect(t, http.StatusOK, "GET /v1/views/overview", "")
	}
	eventually(t, "the idle stop", func() bool { return strings.Contains(watch(), `"state":"stopped"`) })
	matches(t, watch(), `"state":"stopped"`)
}
