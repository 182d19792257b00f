package main

import (
	"errors"
	"fmt"
	"time"

	"sandbox-mcp/internal/testkit"
)

func startRows() []row {
	const pool = "SANDBOX_MCP_POOL=1"
	return []row{
		{"first `exec` from the pool, container", "ms", container.with(firstExec(50, 1), pool), bubblewrap, 2},
		{"first `exec` from the pool, VM", "ms", vm.with(firstExec(8, 1), pool), bubblewrap, 10},
		{"first `exec` with an empty pool, container", "ms", container.with(firstExec(50, 0)), bubblewrap, 8},
		{"first `exec` with an empty pool, VM (cold boot)", "ms", coldBoot, bubblewrap, 0},
		{"first `exec` with an empty pool, VM (template)", "ms", vm.with(firstExec(20, 0)), coldBoot, 0.1},
		{"launch to handshake answered", "ms", container.with(handshake, pool), bubblewrap, 5},
	}
}

// coldBoot is the baseline of the rows that start a VM from saved memory.
func coldBoot() (samples, error) { return vm.with(firstExec(3, 0), "SANDBOX_MCP_COLD_BOOT=true")() }

// firstExec times a command in each of n new sandboxes, begun when that many spares are ready.
func firstExec(n, spares int) func(*client) (samples, error) {
	return func(c *client) (samples, error) {
		count := 0
		return timings(n, func() (time.Duration, error) {
			if err := c.awaitSpares(spares); err != nil {
				return 0, err
			}
			count++
			name := fmt.Sprint("new-", count)
			r, err := c.call("exec", args{"command": "echo hi", "sandbox": name})
			if err != nil {
				return 0, err
			}
			_, err = c.call("destroy", args{"sandbox": name, "wipe_workspace": true})
			return r.Elapsed, err
		})
	}
}

func (c *client) awaitSpares(spares int) error {
	return testkit.Poll(func() error {
		status, err := c.call("status", args{})
		if err == nil && status.Pool.Ready < spares {
			return errors.New("the pool has no spare")
		}
		return err
	})
}

func handshake(c *client) (samples, error) {
	return timings(50, func() (time.Duration, error) {
		start := time.Now()
		server, err := testkit.ConnectRaw(c.home.Command())
		if err != nil {
			return 0, err
		}
		return time.Since(start), server.Close()
	})
}
