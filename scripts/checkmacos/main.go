// Checkmacos type-checks the module's packages and tests for macOS with cgo, on
// any host. Without Apple's SDK the C side of our dependencies does not compile,
// but their Go declarations still load, so only our own errors are reported.
package main

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/tools/go/packages"
)

func main() {
	failed := false
	for _, arch := range []string{"arm64", "amd64"} {
		for _, problem := range check(arch) {
			fmt.Fprintf(os.Stderr, "darwin/%s: %s\n", arch, problem)
			failed = true
		}
	}
	if failed {
		os.Exit(1)
	}
}

func check(arch string) (problems []string) {
	ours, err := packages.Load(&packages.Config{
		Mode:       packages.LoadAllSyntax,
		Tests:      true,
		BuildFlags: []string{"-tags=slow"},
		Env:        append(os.Environ(), "GOOS=darwin", "GOARCH="+arch, "CGO_ENABLED=1"),
	}, "./...")
	if err != nil {
		return []string{err.Error()}
	}
	if len(ours) == 0 {
		return []string{"no packages; run this from the module's root"}
	}
	found := map[string]bool{} // a package is loaded again with its tests
	for _, p := range ours {
		for _, e := range p.Errors {
			found[e.Error()] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}
