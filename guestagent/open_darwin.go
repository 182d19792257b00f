package guestagent

import (
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// openForCaller is a plain open: on a Mac the agent has no more power than commands do.
func openForCaller(path string, flags int) (int, error) { return unix.Open(path, flags, 0o644) }

func openTerminal() (master, terminal *os.File, err error) { return pty.Open() }
