//go:build !darwin || !cgo

package vz

import (
	"errors"
	"os"

	"sandbox-mcp/vm/board"
)

var errNoFramework = errors.New("this binary was built without cgo, so it cannot use Virtualization.framework; " +
	"use a release archive, or run `xcode-select --install` and `make build` on the Mac")

const canSave = false

func checkHost() error { return errNoFramework }

func newHardware(board.Board, string, *os.File, *os.File) (hardware, error) {
	return nil, errNoFramework
}
