package main

import (
	"fmt"
	"regexp"
	"strings"
)

const entryPoint = "server/sandbox-mcp"

// The server starts through sh because Claude Desktop has unpacked bundles without their modes.
const manifest = `{
  "manifest_version": "0.3",
  "name": "sandbox-mcp",
  "display_name": "Sandbox",
  "version": %q,
  "description": "Linux sandboxes on this machine, where a model runs commands without reaching your files",
  "author": {"name": "The sandbox-mcp authors"},
  "server": {
    "type": "binary",
    "entry_point": %q,
    "mcp_config": {
      "command": "/bin/sh",
      "args": ["-c", "[ -x \"$0\" ] || chmod u+x \"$0\"; exec \"$0\"", "${__dirname}/%[2]s"]
    }
  },
  "tools_generated": true,
  "compatibility": {"platforms": [%q]}
}
`

func (r release) manifest() []byte {
	return fmt.Appendf(nil, manifest, semantic(r.version), entryPoint, r.os)
}

// semantic makes what git describes into the semantic version that a bundle needs.
func semantic(version string) string {
	if regexp.MustCompile(`^v?\d+\.\d+\.\d+(-|$)`).MatchString(version) {
		return strings.TrimPrefix(version, "v")
	}
	return "0.0.0+" + regexp.MustCompile(`[^0-9A-Za-z]+`).ReplaceAllString(version, "-")
}
