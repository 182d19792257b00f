package main

import "sandbox-mcp/internal/testkit"

var processTier = &tier{install: func() (*testkit.Home, error) { return warmHome("process", "host") }}

func processRows() []row {
	// Python opens a hundred files as it starts, and each goes by way of the broker.
	python := func(c *client) (samples, error) {
		return c.repeat(50, "exec", args{"command": "python3 -c 'import json, decimal, argparse'"}, 0)
	}
	return []row{
		{"warm `exec` of `echo hi`, process, against the container", "ms", processTier.with(echo), container.with(echo), 1.5},
		{"starting Python, process, against the container", "ms", processTier.with(python), container.with(python), 0},
	}
}
