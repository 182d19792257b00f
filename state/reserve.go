package state

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"sandbox-mcp/internal/hostfs"
)

// reserve is the path of a file that only takes up space. Whatever frees space
// also changes a record, so on a full disk a transaction gets the reserve's.
type reserve string

const reserveSize = 512 << 10

// fill makes the reserve, unless it is there or space is still short.
func (r reserve) fill() {
	if info, err := os.Stat(string(r)); err == nil && info.Size() == reserveSize || hostfs.NearlyFull(filepath.Dir(string(r))) {
		return
	}
	_ = os.WriteFile(string(r), make([]byte, reserveSize), 0o600) // the next transaction tries again
}

// spend gives up the reserve if err says that the disk is full, and reports whether it did.
func (r reserve) spend(err error) bool {
	return (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && os.Remove(string(r)) == nil
}
