// Package clients knows where each MCP client keeps its servers, and adds and
// removes this one there. It edits files and runs no client. Start from Find.
package clients

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sandbox-mcp/internal/confedit"
)

// Client is one MCP client, with the settings that hold for all of a user's projects.
type Client struct {
	Name  string // on the command line
	Title string
	// Flags are those that the server needs for this client.
	Flags []string

	file    func(folders) string
	format  confedit.Format
	servers string // the key that holds the servers
	typed   bool   // an entry names its transport
	// passed are the variables that the client would otherwise keep from the server.
	passed []string
}

// folders is the user's home, and the folder where desktop programs keep settings.
type folders struct{ home, settings string }

// ClaudeDesktop names the client that has no project of its own.
const ClaudeDesktop = "claude-desktop"

// All returns the clients.
func All() []Client {
	return []Client{{
		Name: "claude-code", Title: "Claude Code", servers: "mcpServers", typed: true,
		file: func(in folders) string { return cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), in.home) + "/.claude.json" },
	}, {
		Name: ClaudeDesktop, Title: "Claude Desktop", servers: "mcpServers",
		file: func(in folders) string { return in.settings + "/Claude/claude_desktop_config.json" },
	}, {
		Name: "cursor", Title: "Cursor", servers: "mcpServers", Flags: []string{"--max-tools=40"},
		file: func(in folders) string { return in.home + "/.cursor/mcp.json" },
	}, {
		Name: "codex", Title: "Codex", servers: "mcp_servers", format: confedit.TOML,
		passed: []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "DOCKER_HOST"},
		file:   func(in folders) string { return cmp.Or(os.Getenv("CODEX_HOME"), in.home+"/.codex") + "/config.toml" },
	}, {
		Name: "vscode", Title: "VS Code", servers: "servers", typed: true,
		file: func(in folders) string { return in.settings + "/Code/User/mcp.json" },
	}, {
		Name: "gemini", Title: "Gemini CLI", servers: "mcpServers",
		file: func(in folders) string {
			return cmp.Or(os.Getenv("GEMINI_CLI_HOME"), in.home) + "/.gemini/settings.json"
		},
	}}
}

// Names returns the name of each client.
func Names() (names []string) {
	for _, c := range All() {
		names = append(names, c.Name)
	}
	return names
}

// Find returns the client of that name.
func Find(name string) (Client, error) {
	for _, c := range All() {
		if strings.EqualFold(c.Name, name) {
			return c, nil
		}
	}
	return Client{}, fmt.Errorf("no client %q; the clients are: %s", name, strings.Join(Names(), ", "))
}

// File returns the path of the client's file, which need not exist.
func (c Client) File() (path string, err error) {
	var in folders
	if in.home, err = os.UserHomeDir(); err != nil {
		return "", err
	}
	if in.settings, err = os.UserConfigDir(); err != nil {
		return "", err
	}
	return filepath.Abs(c.file(in))
}
