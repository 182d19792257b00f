package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// key declares one setting.
type key struct {
	name     string
	fallback string // the default, as it would be typed after the flag
	usage    string
	field
}

func (k key) flag() string     { return strings.ReplaceAll(k.name, "_", "-") }
func (k key) variable() string { return "SANDBOX_MCP_" + strings.ToUpper(k.name) }

// shapeKeys are the keys that a profile may set as well.
func shapeKeys(s *Shape) []key {
	return []key{
		{"isolation", "auto", "auto, vm, container, docker or process", isolation(&s.Isolation)},
		{"image", "", "image of new sandboxes (empty: the isolation's default)", text(&s.Image, verbatim)},
		{"cpus", "4", "CPUs of a sandbox, at most the host's", number(&s.CPUs, 1, math.MaxInt32)},
		{"memory", "2G", "most memory that a sandbox may use", size(&s.Memory, CheckMemory)},
		{"disk", "20G", "most disk space that a sandbox may use", size(&s.Disk, checkDisk)},
		{"virtualization", "false", "let a sandbox run VMs of its own", boolean(&s.Virtualization)},
	}
}

func topKeys(c *Config) []key {
	return slices.Concat(shapeKeys(&c.Shape), []key{
		{"max_processes", "4096", "most processes in a sandbox", number(&c.MaxProcesses, 16, 1<<22)},
		{"kernel", "", "local kernel package for VMs", path(&c.Kernel)},
		{"pool", "1", "spare sandboxes to keep booted", number(&c.Pool, 0, 64)},
		{"cold_boot", "false", "boot every VM afresh instead of from a template", boolean(&c.ColdBoot)},
		{"idle_ttl", "30m", "idle time after which a sandbox stops", duration(&c.IdleTTL)},
		{"reply_within", "50s", "time after which a call's work goes on as a job", duration(&c.ReplyWithin)},
		{"max_output", "30000", "most bytes of output in a result", number(&c.MaxOutput, 1, math.MaxInt32)},
		{"toolsets", "core", "groups of tools to offer", list(&c.Toolsets, parseToolset)},
		{"disabled_tools", "", "tools to leave out", list(&c.DisabledTools, verbatim)},
		{"max_tools", "0", "most tools to offer, leaving out the least needed (0: all)", number(&c.MaxTools, 0, math.MaxInt32)},
		{"image_registries", "docker.io,ghcr.io,quay.io,mcr.microsoft.com", "registries that a tool may pull from", list(&c.ImageRegistries, parseRegistry)},
	}, hostLimitKeys(&c.Limit))
}

// hostKeys are the keys of [host], which only the file sets.
func hostKeys(c *Config) []key {
	return []key{
		{name: "roots", field: paths(&c.Host.Roots)},
		{name: "denied", field: paths(&c.Host.Denied)},
		{name: "toolchains", field: paths(&c.Host.Toolchains)},
	}
}

// setInTable stores v under path, which is relative to the table that has keys.
// An empty path is the table itself.
func setInTable(keys []key, path []string, v value) error {
	if len(path) == 0 {
		if !v.isTable() {
			return errors.New("this is a table; write its name in [brackets], with its keys on the lines below")
		}
		return nil
	}
	i := slices.IndexFunc(keys, func(k key) bool { return k.name == path[0] })
	if i >= 0 && len(path) == 1 {
		return keys[i].set(v)
	}
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	return fmt.Errorf("unknown key; the keys here are %s", strings.Join(names, ", "))
}

func verbatim(s string) (string, error) { return s, nil }

func parseToolset(s string) (string, error) {
	names := []string{"core", "desktop", "web", "host", "graph"}
	name := strings.ToLower(s)
	if !slices.Contains(names, name) {
		return "", fmt.Errorf("%q is not a toolset; use %s", s, strings.Join(names, ", "))
	}
	return name, nil
}

func parseRegistry(s string) (string, error) {
	if s == "" || strings.ContainsAny(s, "/@, \t") {
		return "", fmt.Errorf("%q is not a registry; write only its host, such as docker.io or 127.0.0.1:5000", s)
	}
	return strings.ToLower(s), nil
}
