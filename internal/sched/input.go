package sched

import (
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// PolledStdin returns the standard input as a file whose reads hold no thread,
// where that cannot disturb the standard output or a terminal. restore undoes it.
func PolledStdin() (_ *os.File, restore func()) {
	in, inErr := os.Stdin.Stat()
	out, outErr := os.Stdout.Stat()
	// On macOS the poller misses the end of a named pipe.
	if runtime.GOOS != "linux" || inErr != nil || outErr != nil || in.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 || os.SameFile(in, out) {
		return os.Stdin, func() {}
	}
	flags, err := unix.FcntlInt(0, unix.F_GETFL, 0)
	if err != nil || flags&unix.O_NONBLOCK != 0 || unix.SetNonblock(0, true) != nil {
		return os.Stdin, func() {}
	}
	return os.NewFile(0, "stdin"), func() { _ = unix.SetNonblock(0, false) } // for whoever reads it next
}
