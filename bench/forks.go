package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"sandbox-mcp/internal/testkit"
)

func forkRows() []row {
	return []row{
		{"`clone` of an idle VM, and its first `exec`", "ms", vm.with(clones(10, 1, true)), coldBoot, 0.2},
		{"ten such clones at once", "ms", vm.with(clones(2, 10, true)), coldBoot, 2},
		{"`clone` of an idle container, and its first `exec`", "ms", container.with(clones(20, 1, false)), bubblewrap, 0},
	}
}

// clones times n rounds, in each of which as many servers as atOnce clone the same sandbox and run a command in their clone.
func clones(n, atOnce int, live bool) func(*client) (samples, error) {
	return func(c *client) (_ samples, err error) {
		if _, err := c.call("exec", args{"command": "echo hi"}); err != nil {
			return nil, err
		}
		clients := make([]*client, atOnce)
		for i := range clients {
			raw, connectErr := testkit.ConnectRaw(c.home.Command())
			if connectErr != nil {
				return nil, connectErr
			}
			defer func() { err = errors.Join(err, raw.Close()) }()
			clients[i] = &client{raw, c.home}
		}
		all := func(work func(c *client, name string) error) error {
			var group errgroup.Group
			for i, c := range clients {
				group.Go(func() error { return work(c, fmt.Sprint("clone-", i)) })
			}
			return group.Wait()
		}
		return timings(n, func() (time.Duration, error) {
			elapsed, err := timed(func() error {
				return all(func(c *client, name string) error { return c.cloneAndRun(name, live) })
			})
			return elapsed, errors.Join(err, all(func(c *client, name string) error {
				_, err := c.call("destroy", args{"sandbox": name, "wipe_workspace": true})
				return err
			}))
		})
	}
}

func (c *client) cloneAndRun(name string, live bool) error {
	r, err := c.call("clone", args{"source": "default", "target": name})
	if err != nil {
		return err
	}
	if r.Live != live {
		return fmt.Errorf("want live to be %t, but %v", live, r)
	}
	_, err = c.call("exec", args{"command": "echo hi", "sandbox": name})
	return err
}
