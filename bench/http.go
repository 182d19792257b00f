package main

import (
	"bytes"
	"fmt"
	"time"
)

func httpRows() []row {
	return []row{
		{"REST `exec` of `echo hi` against one over stdio, container", "ms", container.with(restEcho), container.with(echo), 1.5},
	}
}

func restEcho(c *client) (s samples, _ error) {
	err := overREST(c, func(call caller) (err error) {
		s, err = timings(1000, func() (time.Duration, error) {
			result, elapsed, err := call("exec", args{"command": "echo hi"})
			if err == nil && !bytes.Contains(result, []byte(`"stdout":"hi\n"`)) {
				err = fmt.Errorf("exec returned %s", result)
			}
			return elapsed, err
		})
		return err
	})
	return s, err
}
