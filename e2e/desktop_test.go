package e2e

import (
	"fmt"
	"testing"

	"sandbox-mcp/sandbox/keeper"
)

const desktopToolsets = "SANDBOX_MCP_TOOLSETS=core,desktop,web"

func TestDesktopWithoutItsPrograms(t *testing.T) {
	c := connect(t, busybox.project(t).With(desktopToolsets))
	c.refuses(t, "screenshot", nil, "lacks xvfb openbox", "`install`", `image "desktop"`)
	c.refuses(t, "fetch_webpage", args{"url": "localhost", "render": true}, "lacks chromium")
	c.refuses(t, "fetch_webpage", args{"url": "file:///etc/passwd", "render": true}, "not an http")
	c.refuses(t, "input", args{"action": "click", "x": 0}, "both `x` and `y`")
	c.refuses(t, "input", args{"action": "key", "text": "ctrl+nope"}, `no key "nope"`, "escape")
	c.refuses(t, "browser", args{"action": "fill"}, "needs `selector`")
	c.refuses(t, "browser", args{"action": "devtools", "method": "Page.reload", "params": "[]"}, "JSON object")

	t.Run("peers reach other ports, and not the desktop's", func(t *testing.T) {
		for port, want := range map[int]string{8000: "served\n", keeper.DisplayPort: "", keeper.DevToolsPort: "", keeper.HeadlessPort: ""} {
			c.sh(t, fmt.Sprintf("echo served >index.html; httpd -p %d", port))
			equal(t, "own page", c.sh(t, fmt.Sprintf("wget -qO- localhost:%d", port)), "served")
			equal(t, fmt.Sprint("port ", port), c.call(t, "exec", args{"sandbox": "peer", "command": fmt.Sprintf("wget -qO- default:%d", port)}).Stdout, want)
		}
	})
}
