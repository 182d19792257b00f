package main

import (
	"fmt"
	"slices"
	"time"
)

func memoryRows() []row {
	return []row{
		{name: "PSS of an idle container, keeper included", unit: "MB", measure: container.with(idleMemory(1)), target: 20},
		{name: "PSS of each of ten idle VMs from one template, keeper included", unit: "MB", measure: vm.with(idleMemory(10)), target: 60},
	}
}

// idleMemory is taken with the server running, which shares the binary's pages with the keepers.
func idleMemory(sandboxes int) func(*client) (samples, error) {
	return func(c *client) (samples, error) {
		for range 2 { // what a sandbox gives back after its start counts only if a call does not take it again
			for i := range sandboxes {
				if _, err := c.call("exec", args{"command": "echo hi", "sandbox": fmt.Sprint("idle-", i)}); err != nil {
					return nil, err
				}
			}
			time.Sleep(time.Second)
		}
		var s samples
		for _, keeper := range c.home.Keepers() {
			var total int64
			for _, process := range keeper.Tree() {
				pss, err := process.PSS()
				if err != nil {
					return nil, err
				}
				total += pss
			}
			s = append(s, float64(total)/1e6)
		}
		if len(s) != sandboxes {
			return nil, fmt.Errorf("want %d keepers, found %d", sandboxes, len(s))
		}
		slices.Sort(s)
		return s, nil
	}
}
