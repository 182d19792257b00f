package keeper

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
)

var inheritedWithheld atomic.Bool

// withholdInherited keeps the descriptors that this process was started with
// from its children. Go passes them on, so a sandbox's commands would get any
// file, folder or socket that the client had left open.
func withholdInherited() error {
	if inheritedWithheld.Load() { // all that Go opens later is withheld already
		return nil
	}
	folder := "/dev/fd"
	if runtime.GOOS == "linux" {
		folder = "/proc/self/fd"
	}
	var names []string
	list, err := os.Open(folder)
	if err == nil {
		defer list.Close()
		names, err = list.Readdirnames(0)
	}
	if err != nil {
		return fmt.Errorf("list the open descriptors: %w", err)
	}
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	inheritedWithheld.Store(true)
	return nil
}
