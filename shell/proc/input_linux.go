package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// AwaitsInput reports whether the tag's bearers can do nothing more until the
// pipe is written to: each is reading it as its stdin, or waiting for a child.
func (tag Tag) AwaitsInput(pipe *os.File) bool {
	wanted, err := pipe.Stat()
	if err != nil {
		return false
	}
	reading := false
	for _, pid := range tag.bearers() {
		dir := fmt.Sprint("/proc/", pid)
		threads, _ := os.ReadDir(dir + "/task")
		blockedIn, _ := os.ReadFile(dir + "/syscall") // its number and arguments
		switch call := strings.Fields(string(blockedIn)); {
		case len(threads) != 1 || len(call) < 2:
			return false
		case call[0] == strconv.Itoa(unix.SYS_WAIT4):
		case call[0] == strconv.Itoa(unix.SYS_READ) && call[1] == "0x0":
			if stdin, err := os.Stat(dir + "/fd/0"); err != nil || !os.SameFile(stdin, wanted) {
				return false
			}
			reading = true
		default:
			return false
		}
	}
	return reading
}
