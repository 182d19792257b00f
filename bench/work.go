package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func workRows() []row {
	return []row{
		{name: "99th percentile of warm `exec` against its median, container", unit: "times", measure: container.with(echoTail), target: 4},
		inTurns(5, row{"building Go's `net/http` from nothing, container, against the host", "ms", container.with(buildInside), buildOutside, 1.05}),
	}
}

func echoTail(c *client) (samples, error) {
	s, err := c.repeat(10_000, "exec", args{"command": "echo hi"}, len("hi"))
	if err != nil {
		return nil, err
	}
	return samples{s.percentile(99) / s.percentile(50)}, nil
}

// buildScript needs this machine's Go to be in a folder that the host image shows.
func buildScript() (string, error) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	program := filepath.Join(strings.TrimSpace(string(goroot)), "bin", "go")
	return "GOCACHE=$PWD/cache GOFLAGS= CGO_ENABLED=0 '" + program + "' build net/http", err
}

func buildInside(c *client) (samples, error) {
	script, err := buildScript()
	if err != nil {
		return nil, err
	}
	if _, err := c.call("exec", args{"command": "true"}); err != nil {
		return nil, err
	}
	return timedOnce(func() error {
		_, err := c.call("exec", args{"command": script})
		return err
	})
}

func buildOutside() (samples, error) {
	script, err := buildScript()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sandbox-mcp-build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	return timedOnce(func() error { return filesShell(dir, script) })
}

func timedOnce(work func() error) (samples, error) {
	elapsed, err := timed(work)
	return samples{elapsed.Seconds() * 1000}, err
}
