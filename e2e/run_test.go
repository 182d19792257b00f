package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"sandbox-mcp/internal/testkit"
)

type runArtifact struct {
	Path, SHA256, URI string
	Size              int
}

func runArtifacts(t *testing.T, r *testkit.Result) []runArtifact {
	t.Helper()
	return decode[struct{ Artifacts []runArtifact }](t, r.Structured).Artifacts
}

func (c *client) readResource(t *testing.T, uri string) string {
	t.Helper()
	r, err := c.MCP.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
	testkit.Check(t, err)
	return r.Contents[0].Text + string(r.Contents[0].Blob)
}

func runMakesArtifacts(t *testing.T, c *client) {
	r := c.call(t, "run", args{
		"files": args{"same": "1", "/workspace/edited": "2"},
		"code":  `cat same; echo 3 >>edited; mkdir out; printf '\0\377' >"out/it's é #?"; ln -s /etc/passwd link; mkfifo fifo; exit 4`,
	})
	ran(t, r, 4, "1")
	made := map[string]string{}
	for _, a := range runArtifacts(t, r) {
		made[a.Path] = c.readResource(t, a.URI)
		equal(t, a.Path, a, runArtifact{a.Path, fmt.Sprintf("%x", sha256.Sum256([]byte(made[a.Path]))), a.URI, len(made[a.Path])})
		matches(t, r.Text, a.SHA256)
	}
	equal(t, "artifacts", made, map[string]string{"edited": "23\n", "out/it's é #?": "\x00\xff"})
	ran(t, c.call(t, "run", args{"code": "ls -A; command -v sandbox-ctl"}), 1, "")
}

func runLanguages(t *testing.T, c *client) {
	r := c.call(t, "run", args{"language": "python", "code": "import helper\r\nprint(helper.x)\r\n", "files": args{"helper.py": "x = 5"}})
	ran(t, r, 0, "5\n")
	equal(t, "artifacts", runArtifacts(t, r), []runArtifact{})
	broken := map[string]string{"shell": "echo ran\n\nif then\n", "python": "print('ran')\n\nx = = 1\n"}
	valid := map[string]string{"shell": "echo ran", "python": "print('ran')"}
	if c.call(t, "run", args{"code": "command -v node"}).Exit() == 0 {
		broken["node"], valid["node"] = "console.log('ran')\n\nlet = = 1\n", "console.log('ran')"
		ran(t, c.call(t, "run", args{"language": "node", "code": "console.log(require('./a.json'))", "files": args{"a.json": "6"}}), 0, "6\n")
		ran(t, c.call(t, "run", args{"language": "node", "code": "import os from 'os'\nconsole.log(await os.type())"}), 0, "Linux\n")
	}
	for language, code := range broken {
		noted(t, c.call(t, "run", args{"language": language, "code": code}), "syntax error at line 3")
		r := c.call(t, "run", args{"language": language, "code": code, "check": true})
		noted(t, r, "syntax error at line 3")
		equal(t, "output of a check", r.Stdout, "")
		ran(t, c.call(t, "run", args{"language": language, "code": valid[language], "check": true}), 0, "")
	}
}

func runLimits(t *testing.T, c *client) {
	r := c.call(t, "run", args{"code": "echo part >kept; sleep 60", "timeout": 0.5})
	equal(t, "timed out", r.TimedOut, true)
	r = c.call(t, "run", args{"code": "mkdir d; truncate -s 40M large; truncate -s 2G huge; cd d; touch $(seq 250); seq 20000"})
	noted(t, r, "no URI were not kept", "53 more files")
	made := runArtifacts(t, r)
	equal(t, "artifacts", len(made), 200)
	equal(t, "lines of the whole output", strings.Count(c.readResource(t, made[0].URI), "\n"), 20000)
	equal(t, "a large file", made[1], runArtifact{Path: "large", Size: 40 << 20, SHA256: fmt.Sprintf("%x", sha256.Sum256(make([]byte, 40<<20)))})
}

func runShowsPictures(t *testing.T, c *client) {
	var picture bytes.Buffer
	testkit.Check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
	r := c.call(t, "run", args{"code": "echo " + base64.StdEncoding.EncodeToString(picture.Bytes()) + " | base64 -d | tee a.png >b.PNG; echo no >c.png"})
	equal(t, "pictures", r.Pictures, [][]byte{picture.Bytes(), picture.Bytes()})
	equal(t, "structured content", string(r.Structured), "")
	matches(t, r.Text, fmt.Sprintf("%x", sha256.Sum256(picture.Bytes())), `"c\.png" is not shown`)
}

func runKeepsResourcesToItsProject(t *testing.T, c *client) {
	_, err := c.home.Feed("a-value-to-keep-secret", "secret", "set", "TOKEN")
	testkit.Check(t, err)
	uri := runArtifacts(t, c.call(t, "run", args{"code": `echo "$TOKEN" >token`}))[0].URI
	later := connect(t, c.home)
	matches(t, later.readResource(t, uri), `^\[masked:TOKEN`)
	list, err := later.MCP.ListResources(t.Context(), nil)
	testkit.Check(t, err)
	equal(t, "listed", slices.ContainsFunc(list.Resources, func(r *mcp.Resource) bool { return r.URI == uri }), true)

	other, err := c.home.NewProject()
	testkit.Check(t, err)
	_, err = connect(t, other).MCP.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
	matches(t, fmt.Sprint(err), "not found")
}

func TestRun(t *testing.T) {
	c := connect(t, host.project(t).With("SANDBOX_MCP_POOL=1"))
	t.Run("artifacts", func(t *testing.T) { runMakesArtifacts(t, c) })
	t.Run("languages", func(t *testing.T) { runLanguages(t, c) })
	t.Run("limits", func(t *testing.T) { runLimits(t, c) })
	t.Run("pictures", func(t *testing.T) { runShowsPictures(t, c) })
	t.Run("resources", func(t *testing.T) { runKeepsResourcesToItsProject(t, c) })
	equal(t, "sandboxes", c.states(t), map[string]string{})
}

// runUnderway starts a run that lasts until it is cancelled.
func runUnderway(t *testing.T, c *client) (cancel func()) {
	t.Helper()
	before := len(c.home.Keepers())
	cancel = c.beginCancellable(t, "run", args{"code": "sleep 600", "timeout": 0})
	eventually(t, "a run", func() bool { return len(c.home.Keepers()) > before })
	return cancel
}

func TestRunsQueueInOrder(t *testing.T) {
	for _, limit := range []string{"SANDBOX_MCP_MAX_RUNS=1", "SANDBOX_MCP_MAX_SANDBOXES=1"} {
		t.Run(limit, func(t *testing.T) {
			c := connect(t, host.project(t).With(limit, "SANDBOX_MCP_REPLY_WITHIN=200ms"))
			before := len(c.home.Keepers())
			first := c.call(t, "run", args{"code": "sleep 600", "timeout": 0}).Job
			eventually(t, "a run", func() bool { return len(c.home.Keepers()) > before })
			var jobs, times []string
			for range 3 {
				jobs = append(jobs, c.call(t, "run", args{"code": "date +%s%N"}).Job)
			}
			equal(t, "keepers", len(c.home.Keepers()), 1)
			c.call(t, "kill", args{"name": first})
			for _, job := range jobs {
				_, rest, _ := strings.Cut(c.awaitJob(t, job).Output, "Waiting for")
				matches(t, rest, `(?m)^\d{19}$`)
				times = append(times, strings.Trim(rest, "\n abcdefghijklmnopqrstuvwxyzW"))
			}
			equal(t, "order", times, slices.Sorted(slices.Values(times)))
		})
	}
}

func TestRunLeavesNothing(t *testing.T) {
	c := connect(t, host.project(t))
	folders := childrenFolders(c.home)
	nothing := func() bool { return len(c.home.Keepers()) == 0 && childrenFolders(c.home) <= folders }
	c.call(t, "run", args{"code": "setsid sleep 600 &"})
	eventually(t, "nothing after a run", nothing)
	runUnderway(t, c)()
	eventually(t, "nothing after a cancelled run", nothing)
	runUnderway(t, c)
	c.Kill()
	eventually(t, "nothing after a killed server", nothing)
}
