// Package boot turns a bare VM or a set of new namespaces into a normal Linux:
// the root file system, /dev, /proc, loopback and names. Start from Detect.
package boot

import (
	"io"
	"strconv"
	"strings"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

const (
	// ScratchDir is in memory, and the agent's own.
	ScratchDir = "/run/sandbox-mcp"
	// KeptDir is on the system volume, beside the sandbox's files rather than among them.
	KeptDir = ScratchDir + "/kept"
)

// Machine is what the agent was started in.
type Machine interface {
	// Connect returns the stream to the keeper.
	Connect() (io.ReadWriteCloser, error)
	// Enter makes the volumes this process's root, and says how to confine commands.
	Enter(wire.SetupRequest) (proc.Options, error)
	// CloseVolumes leaves the volumes ready for the power to be cut.
	CloseVolumes()
	// OwnKernel reports whether the clock and the page cache are the sandbox's own.
	OwnKernel() bool
}

// Counter returns the number after label in one of the kernel's tables, or 0.
func Counter(table []byte, label string) int64 {
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == label {
			n, _ := strconv.ParseInt(fields[1], 10, 64)
			return n
		}
	}
	return 0
}
