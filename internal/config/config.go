// Package config reads the settings and finds the folders that sandbox-mcp
// uses. Start from AddFlags and Load. Each key is declared once, in keys.go,
// and its default, flag, variable and entry in the file all come from there.
package config

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/spf13/pflag"
)

// Shape is the kind and size of one sandbox.
type Shape struct {
	Isolation      Isolation
	Image          string // empty for the isolation's default
	CPUs           int
	Memory, Disk   Size // whole megabytes
	Virtualization bool
}

// Config is every setting, checked, with paths made absolute.
type Config struct {
	Shape
	Kernel                                   string
	Pool                                     int
	ColdBoot                                 bool
	IdleTTL, ReplyWithin                     time.Duration
	MaxOutput, MaxTools                      int
	MaxProcesses                             int
	Toolsets, DisabledTools, ImageRegistries []string
	Host                                     struct{ Roots, Denied, Toolchains []string }
	Profiles                                 map[string]Shape // by sandbox name, with the top-level keys filled in
	Network                                  Network
	Networks                                 map[string]Network // of the profiles that have one, filled in likewise
	Spawns                                   map[string]Spawn   // by parent name; use SpawnFor
	Limit                                    HostLimit
	Web                                      Web
	Paths                                    Paths
}

// ShapeFor returns the shape of the named sandbox: its profile over the
// top-level keys, with no more CPUs than the host has.
func (c *Config) ShapeFor(name string) Shape {
	shape, ok := c.Profiles[name]
	if !ok {
		shape = c.Shape
	}
	shape.CPUs = min(shape.CPUs, runtime.NumCPU())
	return shape
}

// Load reads the settings: a flag over a variable over the file over the
// default. flags has been through AddFlags and parsed. Load creates nothing,
// and an error names the line, flag or variable at fault.
func Load(flags *pflag.FlagSet) (*Config, error) {
	explicitFile := flagText(flags, "config")
	paths, err := findPaths(explicitFile)
	if err != nil {
		return nil, err
	}
	entries, err := readFile(paths.File, explicitFile != "")
	if err != nil {
		return nil, err
	}
	c := &Config{Paths: paths, Profiles: map[string]Shape{}, Networks: map[string]Network{}}
	c.Network.Allow = []string{"@packages"}
	keys := topKeys(c)
	for _, k := range keys {
		if err := k.set(untyped(k.fallback)); err != nil {
			return nil, fmt.Errorf("default of %s: %w", k.name, err)
		}
	}
	// Profiles come last, because each starts from the final top-level shape.
	var profiles []entry
	for _, e := range entries {
		if e.path[0] == "profiles" {
			profiles = append(profiles, e)
		} else if err := c.setEntry(e); err != nil {
			return nil, e.fault(err)
		}
	}
	for _, k := range keys {
		if err := k.override(flags); err != nil {
			return nil, err
		}
	}
	for _, e := range profiles {
		if err := c.setProfileEntry(e); err != nil {
			return nil, e.fault(err)
		}
	}
	return c, nil
}

// override applies the key's variable and then its flag. An empty variable
// counts as unset, since clients fill in unset ones that way.
func (k key) override(flags *pflag.FlagSet) error {
	if text := os.Getenv(k.variable()); text != "" {
		if err := k.set(untyped(text)); err != nil {
			return fmt.Errorf("%s: %w", k.variable(), err)
		}
	}
	if texts := flagTexts(flags, k.flag()); len(texts) > 0 {
		if err := k.set(untyped(texts...)); err != nil {
			return fmt.Errorf("--%s: %w", k.flag(), err)
		}
	}
	return nil
}

func (c *Config) setEntry(e entry) error {
	switch e.path[0] {
	case "host":
		return setInTable(hostKeys(c), e.path[1:], e.value)
	case "spawn":
		return c.setSpawnEntry(e)
	case "web":
		return setInTable(webKeys(&c.Web), e.path[1:], e.value)
	case "network":
		return setInTable(networkKeys(&c.Network), e.path[1:], e.value)
	}
	return setInTable(topKeys(c), e.path, e.value)
}

func (c *Config) setProfileEntry(e entry) error {
	if len(e.path) < 3 && !e.value.isTable() {
		return errors.New("put the keys of a profile under [profiles.NAME]")
	}
	if len(e.path) == 1 {
		return nil
	}
	name := e.path[1]
	if len(e.path) > 2 && e.path[2] == "network" {
		network := c.NetworkFor(name)
		err := setInTable(networkKeys(&network), e.path[3:], e.value)
		c.Networks[name] = network
		return err
	}
	shape, ok := c.Profiles[name]
	if !ok {
		shape = c.Shape
	}
	err := setInTable(shapeKeys(&shape), e.path[2:], e.value)
	c.Profiles[name] = shape
	return err
}
