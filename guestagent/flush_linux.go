package guestagent

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/internal/wire"
)

// flushVolumes writes out a VM's two volumes. If the host refuses a write, it
// ends the machine: the call under way must not be acknowledged, and ext4 takes
// no more work until it has been mounted again.
func flushVolumes() {
	for _, path := range []string{wire.Workspace, boot.KeptDir} {
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err == nil {
			err = unix.Syncfs(fd) // unlike sync, it reports failures
			unix.Close(fd)
		}
		if errors.Is(err, unix.EIO) {
			fmt.Fprintln(os.Stderr, "the host could not write to the sandbox's disk")
			os.Exit(1)
		} else if err != nil {
			unix.Sync()
		}
	}
}
