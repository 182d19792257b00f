package main

import (
	"fmt"
	"time"
)

func memoryRows() []row {
	return []row{{name: "PSS of an idle container, keeper included", unit: "MB", measure: container.with(idleMemory), target: 20}}
}

// idleMemory is taken with the server running, which shares the binary's pages with the keeper.
func idleMemory(c *client) (samples, error) {
	if _, err := c.call("exec", args{"command": "echo hi"}); err != nil {
		return nil, err
	}
	time.Sleep(time.Second)
	keepers := c.home.Keepers()
	if len(keepers) != 1 {
		return nil, fmt.Errorf("want one keeper, found %d", len(keepers))
	}
	var total int64
	for _, process := range keepers[0].Tree() {
		pss, err := process.PSS()
		if err != nil {
			return nil, err
		}
		total += pss
	}
	return samples{float64(total) / 1e6}, nil
}
