package guestagent

import (
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// openForCaller is a plain open: on a Mac the agent has no more power than commands do.
func openForCaller(path string, flags int) (int, error) { return unix.Open(path, flags, 0o644) }

// reserve does nothing: APFS writes changed blocks elsewhere, so no room can be set aside for them.
func reserve(*os.File, int64) error { return nil }

func openTerminal() (master, terminal *os.File, err error) { return pty.Open() }
