package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

func TestWebPageFromDebian(t *testing.T) {
	on(t, []*tier{vm, debian}, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t))
		buildAndServe(t, c, tier)
		matches(t, c.sh(t, "cat /etc/os-release"), "ID=debian")

		hostKernel, err := exec.Command("uname", "-r").Output()
		testkit.Check(t, err)
		if kernel := c.sh(t, "uname -r"); tier == vm {
			matches(t, kernel, "-cloud-")
		} else {
			equal(t, "kernel", kernel+"\n", string(hostKernel))
		}
	})
}

func TestWebPageWithNothingSetUp(t *testing.T) {
	on(t, []*tier{host, ordinary}, func(t *testing.T, tier *tier) {
		home := newHome(t, testkit.Options{Ordinary: tier.ordinary})
		buildAndServe(t, connect(t, home.With("PATH="+home.Project)), tier)
	})
}

// buildAndServe is a model's first minute: write a program, run it, and show the result.
func buildAndServe(t *testing.T, c *client, tier *tier) {
	first := c.call(t, "write_file", args{"path": "build.py", "content": `open("index.html", "w").write(f"<p>{6 * 7}")`})
	noted(t, first, "(?i)"+tier.isolation)
	equal(t, "notes of the second result", len(c.exec(t, "python3 build.py").Notes), 0)

	equal(t, "page", curl(t, c.servePage(t).URL), "<p>42")

	status := c.call(t, "status", nil)
	equal(t, "isolation", status.Isolation, tier.isolation)
	equal(t, "driver", status.Driver, tier.driver)
	matches(t, string(status.Structured), `"accelerated":(true|false)`)
}

// servePage serves /workspace as the job "web" and exposes it.
func (c *client) servePage(t *testing.T) *testkit.Result {
	t.Helper()
	port := freePort(t)
	c.startWeb(t, port)
	return c.call(t, "expose", args{"port": port})
}

func (c *client) startWeb(t *testing.T, port int) {
	t.Helper()
	c.call(t, "bg", args{"name": "web", "workdir": "/workspace", "command": fmt.Sprint("python3 -u -m http.server ", port)})
	c.awaitOutput(t, "web", "Serving HTTP")
}

func curl(t *testing.T, url string) string {
	t.Helper()
	testkit.Check(t, testkit.Need("curl"))
	if !regexp.MustCompile(`^http://(localhost|127\.0\.0\.1):\d+`).MatchString(url) {
		t.Fatalf("%q is not on loopback", url)
	}
	page, err := exec.Command("curl", "-fsS", "--noproxy", "*", "--max-time", fmt.Sprint(testkit.Patience.Seconds()), url).CombinedOutput()
	if err != nil {
		t.Fatalf("curl %s: %v: %s", url, err, page)
	}
	return strings.TrimSpace(string(page))
}
