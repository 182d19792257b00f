package main

import (
	"encoding/json"
	"fmt"
	"strings"
)

const (
	matrixName = "every tool"
	tourHost   = "git.test"
	tours      = 10
)

// The sizes of a tour. The larger is near the most that one argument of a command line holds.
var tourSizes = []int{10, 100}

// printMatrix times every core tool on every interface at each size, in a container.
func printMatrix() error {
	base, err := bubblewrap()
	if err != nil {
		return err
	}
	head := "| tool |"
	var names []string
	var columns []map[string]samples
	for _, e := range entrances {
		for _, size := range tourSizes {
			head += fmt.Sprintf(" %s, %d |", e.name, size)
			_, err := withRepository(func(c *client) (_ samples, err error) {
				if names, err = toolNames(c); err != nil {
					return nil, err
				}
				return nil, e.with(c, func(call caller) error {
					times, err := tourTimes(call, c.home.Project, size, tours)
					columns = append(columns, times)
					return err
				})
			})
			if err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
		}
	}
	fmt.Printf("\nMedian / 99th percentile in ms. One bubblewrap run: %s ms.\n\n%s MCP against bubblewrap |\n|---|%s\n",
		figure(base.percentile(50)), head, strings.Repeat("--:|", len(columns)+1))
	for _, name := range names {
		line := "| `" + name + "` |"
		for _, times := range columns {
			if len(times[name]) == 0 {
				return fmt.Errorf("the tour lacks %s", name)
			}
			line += fmt.Sprintf(" %s / %s |", figure(times[name].percentile(50)), figure(times[name].percentile(99)))
		}
		fmt.Printf("%s %s× |\n", line, figure(columns[0][name].percentile(50)/base.percentile(50)))
	}
	return nil
}

func toolNames(c *client) (names []string, _ error) {
	reply, err := c.Request("tools/list", args{})
	if err != nil {
		return nil, err
	}
	var list struct{ Tools []struct{ Name string } }
	err = json.Unmarshal(reply.Result, &list)
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return names, err
}
