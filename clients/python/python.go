// Package python holds the Python client, so that a server can hand out the one that matches it.
package python

import _ "embed"

// Source is sandbox_mcp.py.
//
//go:embed sandbox_mcp.py
var Source string
