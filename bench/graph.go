package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"sandbox-mcp/internal/testkit"
)

func graphRows() []row {
	return []row{{"`run_graph` of 8 independent one-second sleeps, container", "ms", container.with(graphOfSleeps), nil, 1300}}
}

func graphOfSleeps(c *client) (_ samples, err error) {
	raw, err := testkit.ConnectRaw(c.home.With("SANDBOX_MCP_TOOLSETS=core,graph").Command())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, raw.Close()) }()
	c = &client{raw, c.home}
	var steps []args
	for i := range 8 {
		steps = append(steps, args{"id": fmt.Sprint("sleep-", i), "command": "sleep 1"})
	}
	return timings(5, func() (time.Duration, error) {
		r, err := c.call("run_graph", args{"steps": steps})
		if err != nil {
			return 0, err
		}
		if !strings.Contains(r.Text, "8 of 8 steps succeeded") {
			return 0, fmt.Errorf("want every step to succeed, but %v", r)
		}
		return r.Elapsed, nil
	})
}
