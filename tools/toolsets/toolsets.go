// Package toolsets is the catalogue of tools: the core, and the optional
// toolsets, each in a package below this one. The core knows nothing of those.
package toolsets

import (
	"fmt"
	"slices"

	"sandbox-mcp/internal/config"
	"sandbox-mcp/tools"
	"sandbox-mcp/tools/toolsets/desktop"
	"sandbox-mcp/tools/toolsets/graph"
	"sandbox-mcp/tools/toolsets/host"
	"sandbox-mcp/tools/toolsets/web"
)

// Toolset is a group of tools that the settings turn on together.
type Toolset struct {
	Name  string
	Tools func() []tools.Tool
}

// Catalogue lists the toolsets, the core first.
var Catalogue = []Toolset{
	{"core", tools.Core},
	{"desktop", desktop.Tools},
	{"web", web.Tools},
	{"host", host.Tools},
	{"graph", graph.Tools},
}

// All returns every tool.
func All() (all []tools.Tool) {
	for _, set := range Catalogue {
		all = append(all, set.Tools()...)
	}
	return all
}

// Views returns every view. Those of a toolset that is off are among them, since another server may have it on.
func Views() []tools.Tool { return slices.Concat(tools.Views(), graph.Views()) }

// Enabled returns the tools that the settings leave on.
func Enabled(c *config.Config) (enabled []tools.Tool, _ error) {
	for _, name := range c.DisabledTools {
		if _, err := tools.Find(All(), name); err != nil {
			return nil, fmt.Errorf("the setting disabled_tools: %w", err)
		}
	}
	for _, set := range Catalogue {
		if slices.Contains(c.Toolsets, set.Name) {
			enabled = append(enabled, set.Tools()...)
		}
	}
	disabled := func(t tools.Tool) bool { return slices.Contains(c.DisabledTools, t.Name) }
	return atMost(c.MaxTools, slices.DeleteFunc(enabled, disabled)), nil
}

// Find returns the enabled tool of that name, or says how to enable it.
func Find(c *config.Config, name string) (tools.Tool, error) {
	enabled, err := Enabled(c)
	if err != nil {
		return tools.Tool{}, err
	}
	for _, set := range Catalogue {
		if _, err := tools.Find(set.Tools(), name); err == nil && !slices.Contains(c.Toolsets, set.Name) {
			return tools.Tool{}, fmt.Errorf("%s is in the toolset %q, which is off; add that to `toolsets` in %s", name, set.Name, c.Paths.File)
		}
	}
	return tools.Find(enabled, name)
}
