//go:build slow

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/sandbox"
)

const desktopApp = `
import html, http.server, urllib.parse
FORM = """<title>Order</title><form method=post><label>Name <input name=name autofocus></label>
<label>Size <select name=size><option value=s>Small<option value=l>Large</select></label>
<label><input type=checkbox name=gift> Gift</label> <button>Send</button></form>
<button onclick="document.title = confirm('Sure?')">Ask</button> <img src=/absent><div style="height: 9000px"></div>
<script>console.log('ready', {items: [1]}); null.field</script>"""
class App(http.server.BaseHTTPRequestHandler):
    def answer(self, status, page):
        self.send_response(status)
        self.send_header('Content-Type', 'text/html; charset=utf-8')
        self.end_headers()
        self.wfile.write(page.encode())
    def do_GET(self):
        self.answer(404 if self.path == '/absent' else 200, FORM)
    def do_POST(self):
        form = urllib.parse.parse_qsl(self.rfile.read(int(self.headers['Content-Length'])).decode())
        self.answer(200, '<title>Thanks</title><body bgcolor=#20c060><h1>' + html.escape(' / '.join(v for _, v in form)))
server = http.server.ThreadingHTTPServer(('127.0.0.1', 8000), App)
print('serving')
server.serve_forever()
`

func desktopSite(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/away":
		http.Redirect(w, r, "https://other.test/", http.StatusFound)
	case "/words":
		fmt.Fprint(w, "Written by a script")
	case "/":
		fmt.Fprint(w, `<!doctype html><title>App</title><script>fetch("/words").then(r => r.text()).then(words =>
			requestAnimationFrame(() => document.body.innerHTML = "<h1>" + words))</script>`)
	default:
		http.NotFound(w, r)
	}
}

// desktopPackages returns what the image `desktop` installs. Adding those to the image `host` is quicker than building it.
func desktopPackages(t *testing.T) []string {
	containerfile, _ := sandbox.BuiltinContainerfile("desktop")
	list := regexp.MustCompile(`--no-install-recommends (.*)`).FindStringSubmatch(strings.ReplaceAll(containerfile, "\\\n", ""))
	if list == nil {
		t.Fatalf("no packages in %q", containerfile)
	}
	return strings.Fields(list[1])
}

// browse calls the tool browser, and returns its result without the page's title and URL.
func (c *client) browse(t *testing.T, a args) string {
	t.Helper()
	var out struct{ Result string }
	testkit.Check(t, json.Unmarshal(c.call(t, "browser", a).Structured, &out))
	return out.Result
}

func (c *client) awaitScript(t *testing.T, expression, want string) {
	t.Helper()
	testkit.Check(t, testkit.Poll(func() error {
		if got := c.browse(t, args{"action": "evaluate", "expression": expression}); got != want {
			return fmt.Errorf("%s is %q, not %q", expression, got, want)
		}
		return nil
	}))
}

func (c *client) screenshot(t *testing.T, a args) image.Image {
	t.Helper()
	pictures := c.call(t, "screenshot", a).Pictures
	equal(t, "pictures", len(pictures), 1)
	shot, _, err := image.Decode(bytes.NewReader(pictures[0]))
	testkit.Check(t, err)
	return shot
}

func TestSlowDesktop(t *testing.T) {
	c := patient(t, ordinary.project(t).With(desktopToolsets))
	if r := c.install(t, "apt", desktopPackages(t)); r.Exit() != 0 {
		t.Fatal(r)
	}
	c.call(t, "write_file", args{"path": "app.py", "content": desktopApp})
	c.call(t, "bg", args{"name": "app", "command": "python3 app.py"})
	c.awaitOutput(t, "app", "serving")
	form := args{"action": "open", "url": "localhost:8000"}

	t.Run("a form is filled in, and its result seen", func(t *testing.T) {
		alsoStarting := c.begin(t, "screenshot", nil)
		matches(t, c.browse(t, form), "Name", "Send")
		alsoStarting()
		green := color.RGBA{0x20, 0xc0, 0x60, 0xff}
		equal(t, "green before", c.screenshot(t, nil).At(640, 600) == green, false)
		for selector, value := range map[string]string{"[name=name]": "Zoë", "text=Size": "Large", "text=Gift": "true"} {
			c.browse(t, args{"action": "fill", "selector": selector, "value": value})
		}
		matches(t, c.call(t, "browser", args{"action": "click", "selector": "text=Send"}).Text, "^Thanks")
		equal(t, "text", c.browse(t, args{"action": "text"}), "Zoë / l / on")
		eventually(t, "a green page", func() bool { return c.screenshot(t, nil).At(640, 600) == green })
		equal(t, "screen", c.screenshot(t, nil).Bounds().Max, image.Pt(1280, 800))
		corner := c.screenshot(t, args{"x": 1200, "y": 600, "width": 500, "height": 50})
		equal(t, "region", corner.Bounds().Max, image.Pt(80, 50))
		equal(t, "its colour", corner.At(0, 0), color.Color(green))
		c.refuses(t, "screenshot", args{"x": 1280}, "outside the screen")
	})
	t.Run("keyboard and mouse", func(t *testing.T) {
		c.browse(t, form)
		c.awaitScript(t, "document.hasFocus() && document.activeElement.name", "name")
		const text = `Éa <B>_"~ Привет 天地玄黄宇宙洪荒日月盈昃辰宿列张寒来暑往秋收冬藏闰余成岁 😀`
		c.call(t, "input", args{"action": "type", "text": text})
		c.awaitScript(t, "document.activeElement.value", text)
		c.call(t, "input", args{"action": "key", "text": "Ctrl+A Backspace x"})
		c.awaitScript(t, "document.activeElement.value", "x")
		c.browse(t, args{"action": "evaluate", "expression": `seen = []; onmousedown = () => false; ondblclick = onmouseup = e => seen.push(e.type + e.screenX)`})
		c.call(t, "input", args{"action": "double_click", "x": 500, "y": 400})
		c.call(t, "input", args{"action": "drag", "x": 600, "y": 400, "to_x": 700, "to_y": 450})
		c.awaitScript(t, "seen.join()", "mouseup500,mouseup500,dblclick500,mouseup700")
		c.call(t, "input", args{"action": "scroll"})
		c.awaitScript(t, "scrollY > 0", "true")
	})
	t.Run("another server reads the console", func(t *testing.T) {
		c.browse(t, form)
		other := connect(t, c.home)
		matches(t, other.browse(t, args{"action": "console"}), `\[log\] ready {"items":\[1\]}`, "TypeError")
		errors := other.browse(t, args{"action": "errors"})
		matches(t, errors, "Uncaught TypeError", "404.*/absent")
		lacks(t, "errors", errors, "ready")
	})
	t.Run("dialogs and mistakes", func(t *testing.T) {
		r := c.call(t, "browser", args{"action": "click", "url": "localhost:8000", "selector": "text=Ask"})
		matches(t, r.Text, "^true")
		noted(t, r, `accepted: "Sure\?"`)
		c.refuses(t, "browser", args{"action": "click", "selector": "#absent", "timeout": 3}, `input\[name="name"\] \(text=Name\)`)
		c.refuses(t, "browser", args{"action": "evaluate", "expression": "await Promise.reject(Error('refused'))"}, "Error: refused")
		c.refuses(t, "browser", args{"action": "open", "url": "localhost:8001"}, "REFUSED", "`bg`")
	})
	t.Run("a page's text just past its limit", func(t *testing.T) {
		c.browse(t, args{"action": "evaluate", "url": "localhost:8000", "expression": `
			document.body.innerHTML = "<p id=long hidden></p>"; long.textContent = "x".repeat(5 * 2 ** 20 + 1); 0`})
		c.refuses(t, "browser", args{"action": "text", "selector": "#long"}, "5242881 characters, over the limit")
	})
	t.Run("a DevTools session lasts between calls", func(t *testing.T) {
		c.browse(t, args{"action": "devtools", "method": "Emulation.setTimezoneOverride", "params": args{"timezoneId": "Asia/Tokyo"}, "url": "localhost:8000"})
		equal(t, "offset", c.browse(t, args{"action": "evaluate", "expression": "new Date().getTimezoneOffset()"}), "-540")
		matches(t, c.browse(t, args{"action": "devtools", "method": "Runtime.enable"}), "^{}\n", "Runtime.consoleAPICalled")
	})
	t.Run("a desktop that was killed starts again", func(t *testing.T) {
		c.call(t, "kill", args{"name": "desktop", "signal": "KILL"})
		c.awaitJob(t, "desktop-browser")
		matches(t, c.browse(t, form), "Send")
	})
	t.Run("nothing connects by itself", func(t *testing.T) {
		equal(t, "refused", c.call(t, "network_info", nil).Refused, []testkit.Contact{})
	})
	t.Run("the network", func(t *testing.T) { desktopOnline(t, c.home) })
}

// desktopOnline restarts the sandbox on a network whose certificate authority only the host's settings name.
func desktopOnline(t *testing.T, home *testkit.Home) {
	internet, err := testkit.NewInternet(http.HandlerFunc(desktopSite))
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, internet.Close()) })
	testkit.Check(t, home.Stop())
	home, err = home.With(internet.Env()...).WithTables("[network]\nallow = ['allowed.test']")
	testkit.Check(t, err)
	c := connect(t, home)
	noted(t, c.call(t, "fetch_webpage", args{"url": "allowed.test"}), "render=true")
	matches(t, c.call(t, "fetch_webpage", args{"url": "allowed.test", "render": true}).Text, "^App\nhttps://allowed.test/ ", "# Written by a script")
	c.refuses(t, "fetch_webpage", args{"url": "allowed.test/absent", "render": true}, "404")
	c.refuses(t, "fetch_webpage", args{"url": "allowed.test/away", "render": true}, `other\.test`, "request_egress")
	equal(t, "page", c.browse(t, args{"action": "open", "url": "allowed.test/words"}), "Written by a script")
	c.refuses(t, "browser", args{"action": "open", "url": "other.test"}, "request_egress")
	(&world{Internet: internet}).neverSaw(t, "other.test")
	for _, contact := range c.call(t, "network_info", nil).Refused {
		equal(t, "refused host", contact.Host, "other.test")
	}
}
