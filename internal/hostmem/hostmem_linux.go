package hostmem

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Host returns the host's memory, and no less than is in use.
func Host() (total, used int64) {
	table, _ := os.ReadFile("/proc/meminfo") // without it nothing is known
	total = kilobytes(table, "MemTotal:")
	return total, total - kilobytes(table, "MemAvailable:")
}

// Tree returns what a process and its descendants use, counting a shared page
// once. It reports false where the host does not say.
func Tree(pid int) (used int64, known bool) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is well formed
	for _, list := range lists {
		children, _ := os.ReadFile(list) // the thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			id, _ := strconv.Atoi(child)
			below, _ := Tree(id)
			used += below
		}
	}
	if table, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)); err == nil {
		return used + kilobytes(table, "\nPss:"), len(lists) > 0
	}
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // anyone may read this one
	return used + kilobytes(table, "\nVmRSS:"), len(lists) > 0
}

// kilobytes returns the figure after label, in bytes.
func kilobytes(table []byte, label string) (n int64) {
	_, rest, _ := bytes.Cut(table, []byte(label))
	_, _ = fmt.Fscan(bytes.NewReader(rest), &n) // a missing figure is zero
	return n << 10
}
