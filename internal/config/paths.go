package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Paths says where sandbox-mcp keeps things. All are absolute, and none need exist.
type Paths struct {
	File  string // the settings
	State string // sandboxes and images
	Cache string // downloads that can be fetched again
}

// The variables that move Paths.
const (
	HomeVariable  = "SANDBOX_MCP_HOME"
	CacheVariable = "SANDBOX_MCP_CACHE"
)

// Home returns the folder that HomeVariable names, or "" if it is not set.
func (p Paths) Home() string {
	if os.Getenv(HomeVariable) == "" {
		return ""
	}
	return filepath.Dir(p.State)
}

// findPaths ignores the XDG variables: some clients strip them, and every
// launch must find the same sandboxes.
func findPaths(explicitFile string) (Paths, error) {
	p := Paths{"~/.config/sandbox-mcp/config.toml", "~/.local/state/sandbox-mcp", "~/.cache/sandbox-mcp"}
	if dir := os.Getenv(HomeVariable); dir != "" {
		p = Paths{dir + "/config.toml", dir + "/state", dir + "/cache"}
	}
	p.File = cmp.Or(explicitFile, p.File)
	p.Cache = cmp.Or(os.Getenv(CacheVariable), p.Cache)
	for _, path := range []*string{&p.File, &p.State, &p.Cache} {
		var err error
		if *path, err = absolute(*path, ""); err != nil {
			return Paths{}, err
		}
	}
	return p, nil
}

// absolute expands a leading ~, which no shell has done when a client launches
// the server, and starts a relative path at dir or else the working directory.
func absolute(path, dir string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("find %s: %w; set HOME", path, err)
		}
		path = filepath.Join(home, path[1:])
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return filepath.Abs(path)
}
