// Package testkit runs the built sandbox-mcp as a user would, for the
// end-to-end tests, the benchmark and the drivers' conformance suite.
//
// Start from [Home], a private installation, and talk to its server with
// [Connect] or [ConnectRaw]. Images are made from Debian's packages, kept
// between runs, and served by a [Registry] on loopback. Functions return errors
// so that programs can use them; a test passes them to [Check].
package testkit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Patience is how long anything may take before it counts as hung.
const Patience = time.Minute

// ErrMissing is wrapped by errors that mean the machine lacks something.
var ErrMissing = errors.New("this machine lacks")

// Check ends the test if err is not nil. It skips for [ErrMissing], unless CI is set.
func Check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrMissing) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Need returns [ErrMissing] for the first of the programs that is not installed.
func Need(programs ...string) error {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w the program %s", ErrMissing, program)
		}
	}
	return nil
}

// Poll calls try until it returns nil. After [Patience] it returns the last error.
func Poll(try func() error) error {
	deadline := time.Now().Add(Patience)
	for {
		err := try()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", Patience, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// output runs cmd and returns its standard output, or an error with its complaints.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, stderr.String())
	}
	return string(stdout), nil
}
