// Bench times the built program through MCP and prints a Markdown table.
// Targets are ratios to a baseline timed in the same run, so that they hold on
// any machine. Run `make build` first.
//
//	go run ./bench [-run REGEXP]
//
// A subject's rows have a file of their own and a place in the list below.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
)

func allRows() []row {
	return slices.Concat(
		callRows(),
		processRows(),
		startRows(),
		forkRows(),
		childrenRows(),
		filesRows(),
		imageRows(),
		portRows(),
		networkRows(),
		memoryRows(),
		commandLineRows(),
		httpRows(),
		desktopRows(),
		dockerRows(),
		graphRows(),
		workRows(),
		sizeRows(),
	)
}

func main() {
	pattern := flag.String("run", "", "measure only the rows whose names match this regular expression")
	flag.Parse()
	if err := run(*pattern); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run fails if a row cannot be measured, but not if it misses its target.
func run(pattern string) error {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !wanted.MatchString(r.name) })
	if len(rows) == 0 && !wanted.MatchString(matrixName) {
		return fmt.Errorf("no row matches %q", pattern)
	}
	fmt.Println(tableHead)
	for _, r := range rows {
		line, failure := r.report()
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", r.name, failure))
			continue
		}
		fmt.Println(line)
	}
	if wanted.MatchString(matrixName) {
		err = errors.Join(err, printMatrix())
	}
	return errors.Join(err, container.close(), processTier.close(), vm.close())
}
