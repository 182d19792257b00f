package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	matrixName = "every tool"
	tourHost   = "git.test"
	tours      = 10
)

// The sizes of a tour. The larger is near the most that one argument of a command line holds.
var tourSizes = []int{10, 100}

// A leg is a part of the tour, with the project that it needs.
type leg struct {
	with    func(work func(*client) (samples, error)) (samples, error)
	arrange func(*tour) // optional; once before each column
	visit   func(*tour)
	shared  bool // the project is slow to make, so one serves every column
}

var legs = []leg{
	{with: withRepository, visit: (*tour).core},
	{with: withWebAndHost, visit: (*tour).webHostAndGraph, shared: true},
	{with: withDesktop, arrange: (*tour).openPage, visit: (*tour).desktop, shared: true},
}

// A column is the times of every tool on one interface at one size.
type column struct {
	entrance
	size  int
	times map[string]samples
}

// measure adds the times of the leg's tools to each column.
func (l leg) measure(columns []column) error {
	perProject := 1
	if l.shared {
		perProject = len(columns)
	}
	for group := range slices.Chunk(columns, perProject) {
		_, err := l.with(func(c *client) (samples, error) {
			for _, col := range group {
				err := col.with(c, func(call caller) error {
					times, err := tourTimes(l, call, c.home.Project, col.size)
					maps.Copy(col.times, times)
					return err
				})
				if err != nil {
					return nil, fmt.Errorf("%s: %w", col.name, err)
				}
			}
			return nil, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// declaredTools asks the program's completion, which offers the tools of every toolset, on or off.
func declaredTools() (names []string, _ error) {
	home, err := container.project()
	if err != nil {
		return nil, err
	}
	offers, err := home.Run("__complete", "call", "")
	for line := range strings.Lines(offers) {
		if name, _, described := strings.Cut(line, "\t"); described {
			names = append(names, name)
		}
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("completion offers no tool: %q", offers)
	}
	slices.Sort(names)
	return names, err
}

// printMatrix times every tool on every interface at each size, in a container. It fails if the tour lacks one.
func printMatrix() error {
	base, err := bubblewrap()
	if err != nil {
		return err
	}
	names, err := declaredTools()
	if err != nil {
		return err
	}
	head := "| tool |"
	var columns []column
	for _, e := range entrances {
		for _, size := range tourSizes {
			head += fmt.Sprintf(" %s, %d |", e.name, size)
			columns = append(columns, column{e, size, map[string]samples{}})
		}
	}
	for _, l := range legs {
		if err := l.measure(columns); err != nil {
			return err
		}
	}
	var lines []string
	for _, name := range names {
		line := "| `" + name + "` |"
		for _, col := range columns {
			times := col.times[name]
			if len(times) == 0 {
				return fmt.Errorf("the tour lacks %s; add a call of it to one of the legs", name)
			}
			line += fmt.Sprintf(" %s / %s |", figure(times.percentile(50)), figure(times.percentile(99)))
		}
		lines = append(lines, fmt.Sprintf("%s %s× |\n", line, figure(columns[0].times[name].percentile(50)/base.percentile(50))))
	}
	fmt.Printf("\nMedian / 99th percentile in ms. One bubblewrap run: %s ms.\n\n%s MCP against bubblewrap |\n|---|%s\n%s",
		figure(base.percentile(50)), head, strings.Repeat("--:|", len(columns)+1), strings.Join(lines, ""))
	return nil
}
