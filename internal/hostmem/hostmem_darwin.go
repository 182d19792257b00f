package hostmem

import "golang.org/x/sys/unix"

// Host returns the host's memory, and no less than is in use.
func Host() (total, used int64) {
	size, _ := unix.SysctlUint64("hw.memsize") // without it nothing is known
	return int64(size), int64(size)
}

// Tree reports false: a VM's memory is in a process of the system's.
func Tree(int) (used int64, known bool) { return 0, false }
