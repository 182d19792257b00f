package main

import "time"

func commandLineRows() []row {
	return []row{
		{"`sandbox-mcp exec -- true`, container", "ms", container.with(commandLine("exec", "--", "true")), bubblewrap, 3},
		{"`sandbox-mcp call exec command=true`, container", "ms", container.with(commandLine("call", "exec", "command=true")), bubblewrap, 0},
	}
}

func commandLine(words ...string) func(*client) (samples, error) {
	return func(c *client) (samples, error) {
		return timings(100, func() (time.Duration, error) {
			return timed(func() error {
				_, err := c.home.Run(words...)
				return err
			})
		})
	}
}
