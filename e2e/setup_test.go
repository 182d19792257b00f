package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/testkit"
)

const (
	setupJSON = "// mine\n{\n  \"theme\": \"dark\", /* too */\n  \"SERVERS\": {\n    \"other\": {\"command\": \"x\"} // last\n  }\n}\n"
	setupTOML = "# mine\nmodel = 'x'\n\n[SERVERS.other] # too\ncommand = 'x'\n"
)

// setupClient is where a client keeps its servers, under HOME.
type setupClient struct{ name, file, servers string }

var setupClients = []setupClient{
	{"claude-code", ".claude.json", "mcpServers"},
	{"claude-desktop", ".config/Claude/claude_desktop_config.json", "mcpServers"},
	{"cursor", ".cursor/mcp.json", "mcpServers"},
	{"codex", ".codex/config.toml", "mcp_servers"},
	{"vscode", ".config/Code/User/mcp.json", "servers"},
	{"gemini", ".gemini/settings.json", "mcpServers"},
}

// furnish gives the client a file with comments and another server.
func (c setupClient) furnish(t *testing.T, home *testkit.Home) (path, text string) {
	path, text = filepath.Join(home.UserHome, c.file), setupJSON
	if c.name == "codex" {
		text = setupTOML
	}
	text = strings.ReplaceAll(text, "SERVERS", c.servers)
	writeText(t, path, text)
	return path, text
}

// server returns the command that the client would run, with the little environment that clients pass on.
func (c setupClient) server(t *testing.T, home *testkit.Home) *exec.Cmd {
	t.Helper()
	type servers map[string]struct {
		Command string
		Args    []string
		Env     map[string]string
	}
	var file struct {
		Camel servers `json:"mcpServers"`
		Plain servers `json:"servers"`
		Snake servers `toml:"mcp_servers"`
	}
	text := []byte(readText(t, filepath.Join(home.UserHome, c.file)))
	if c.name == "codex" {
		testkit.Check(t, toml.Unmarshal(text, &file))
	} else {
		text, err := hujson.Standardize(text)
		testkit.Check(t, errors.Join(err, json.Unmarshal(text, &file)))
	}
	entry := map[string]servers{"mcpServers": file.Camel, "servers": file.Plain, "mcp_servers": file.Snake}[c.servers]["sandbox"]
	matches(t, entry.Command, "^/")
	cmd := exec.Command(entry.Command, entry.Args...)
	cmd.Dir, cmd.Env = "/", []string{"HOME=" + home.UserHome, "PATH=/usr/bin:/bin"}
	for name, value := range entry.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// setupHome is a home with no server, and a function that runs a command line there.
func setupHome(t *testing.T, bare bool) (*testkit.Home, func(...string) string) {
	home := newHome(t, testkit.Options{Config: testkit.Settings("container", "host"), Bare: bare})
	home = home.With("DOCKER_HOST=unix://" + filepath.Join(home.Dir, "no-engine")) // which doctor asks
	return home, func(words ...string) string {
		t.Helper()
		return (&client{home: home}).cli(t, words...)
	}
}

func TestSetupRegistersWithEachClient(t *testing.T) {
	home, run := setupHome(t, false)
	for _, c := range setupClients {
		t.Run(c.name, func(t *testing.T) {
			path, before := c.furnish(t, home)
			run("setup", c.name, "--register-only")
			after := readText(t, path)
			for line := range strings.Lines(strings.ReplaceAll(before, "} //", "}, //")) {
				matches(t, after, regexp.QuoteMeta(line))
			}
			equal(t, "the backup", readText(t, path+".bak"), before)

			matches(t, run("setup", c.name, "--register-only"), "already")
			equal(t, "the file after a repeat", readText(t, path), after)
			equal(t, "a second backup", hostfs.Exists(path+".bak2"), false)

			server, err := testkit.Connect(c.server(t, home))
			testkit.Check(t, err)
			defer server.Close()
			offered, err := server.MCP.ListTools(t.Context(), nil)
			testkit.Check(t, err)
			if c.name == "cursor" && len(offered.Tools) > 40 {
				t.Errorf("Cursor is offered %d tools", len(offered.Tools))
			}
			ran(t, (&client{server, home}).exec(t, "hostname"), 0, "default\n")
			equal(t, "keepers in the home that setup ran in", len(home.Keepers()), 1)
		})
	}
}

func TestSetupGetsTheHostReady(t *testing.T) {
	image, err := busyboxImage()
	testkit.Check(t, err)
	home, run := setupHome(t, false)
	matches(t, run("setup", "gemini", "--image", image), `(?s)Registered.*\n  held .*is ready.*Restart Gemini`)
	matches(t, run("image", "ls"), "busybox")
	equal(t, "sandboxes", run("ls", "--all", "--json"), "[]\n")

	_, err = home.With("PATH="+t.TempDir()).Run("setup", "codex", "--isolation", "vm")
	matches(t, fmt.Sprint(err), "install QEMU", "is registered")
	matches(t, readText(t, filepath.Join(home.UserHome, ".codex", "config.toml")), "--isolation=vm")
}

func TestSetupKeepsWhatAPersonChose(t *testing.T) {
	home, run := setupHome(t, true)
	cursor := setupClients[2]
	path := filepath.Join(home.UserHome, cursor.file)

	writeText(t, path, `{"mcpServers": {"sandbox": {"command": "/old/sandbox-mcp", "args": ["--memory", "1G", "--pool", "2"], "timeout": 5}}}`)
	run("setup", "cursor", "--register-only", "--memory", "3G", "--project", ".")
	equal(t, "arguments", cursor.server(t, home).Args[1:], []string{"--memory=3G", "--pool", "2", "--project=" + home.Project, "--max-tools=40"})
	matches(t, readText(t, path), `"timeout": 5`)
	lacks(t, "the file", readText(t, path), "/old/")

	for text, complaint := range map[string]string{
		`{"mcpServers": {"sandbox": {"command": "npx"}}}`: "another server.*--name",
		"{\n\"mcpServers\": {,}}":                         `mcp\.json: line 2`,
	} {
		writeText(t, path, text)
		_, err := home.Run("setup", "cursor")
		matches(t, fmt.Sprint(err), complaint, "unchanged")
		equal(t, "the file", readText(t, path), text)
	}
}

func TestUninstall(t *testing.T) {
	home, run := setupHome(t, true)
	originals := map[string]string{}
	for _, c := range setupClients {
		path, text := c.furnish(t, home)
		originals[path] = text
		run("setup", c.name, "--register-only")
	}
	writeText(t, filepath.Join(home.Project, "notes.txt"), "mine\n")
	run("call", "upload", "local_path=.")
	run("exec", "--", "echo changed >notes.txt")
	run("stop")

	for _, answer := range []string{"", "n\n"} {
		_, err := home.Feed(answer, "uninstall")
		matches(t, fmt.Sprint(err), "nothing was removed")
	}
	equal(t, "keepers after a refusal", len(home.Keepers()), 0)
	equal(t, "the file in the sandbox", run("exec", "--", "cat notes.txt"), "changed\n")

	said, err := home.Feed("y\n", "uninstall")
	testkit.Check(t, err)
	matches(t, said, `(?s)default of .*NOT APPLIED.*notes\.txt.*\[y/N\].*Removed`)
	equal(t, "keepers", len(home.Keepers()), 0)
	for path, text := range originals {
		equal(t, path, readText(t, path), text)
	}
	for _, dir := range []string{".local/state", ".cache", ".config"} {
		equal(t, "something left in "+dir, hostfs.Exists(filepath.Join(home.UserHome, dir, "sandbox-mcp")), false)
	}
	equal(t, "the project's file", readText(t, filepath.Join(home.Project, "notes.txt")), "mine\n")
}

func TestUninstallKeepsToItsOwnHome(t *testing.T) {
	home, _ := setupHome(t, false)
	const usual = `{"mcpServers": {"sandbox": {"command": "/usr/bin/sandbox-mcp"}}}`
	path := filepath.Join(home.UserHome, ".claude.json")
	writeText(t, path, usual)
	shared := filepath.Join(t.TempDir(), "another program's file")
	writeText(t, shared, "")
	said, err := home.With("SANDBOX_MCP_CACHE="+filepath.Dir(shared)).Run("uninstall", "--yes")
	testkit.Check(t, err)
	matches(t, said, "SANDBOX_MCP_CACHE names it", "Removed")
	equal(t, "the usual installation's entry", readText(t, path), usual)
	equal(t, "a file beside the downloads", hostfs.Exists(shared), true)
	equal(t, "the settings", hostfs.Exists(filepath.Join(home.Dir, "config.toml")), false)
}

func TestSetupOffersDownloads(t *testing.T) {
	home, run := setupHome(t, false)
	settings := filepath.Join(home.Dir, "config.toml")
	before := readText(t, settings) + "[host]\nroots = [\n  '/srv', # mine\n]\n"
	writeText(t, settings, before)
	matches(t, run("setup", "claude-desktop", "--register-only"), "To add Downloads")

	p := openTerminal(t, home)
	answer := func(line string) {
		p.enter("clear; sandbox-mcp setup claude-desktop --register-only")
		p.shows(`Downloads\? \[y/N\]$`)
		p.enter(line)
		p.shows(`Restart Claude Desktop`)
	}
	answer("")
	equal(t, "the settings after no", readText(t, settings), before)
	answer("y")
	matches(t, readText(t, settings), `'/srv', # mine`)
	matches(t, run("config"), `roots = \["`+regexp.QuoteMeta(home.UserHome)+`/Downloads","/srv"\]`)
	lacks(t, "a repeat", run("setup", "claude-desktop", "--register-only"), "Downloads")
}
