package keeper

import (
	"errors"
	"os"
	"strings"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/vm"
)

// unusedMark is there from when a folder is set aside for a sandbox until a keeper takes that sandbox's name,
// and again while the sandbox is wiped.
func (d Dir) unusedMark() string { return d.file("unused") }

// MarkUnused makes the folder, if need be, and lets it be collected for as long as no record names it.
func (d Dir) MarkUnused() error {
	return errors.Join(os.MkdirAll(string(d), 0o700), os.WriteFile(d.unusedMark(), nil, 0o600))
}

// Claim is MarkUnused for a spare's folder, which then outlasts its keeper.
func (d Dir) Claim() error { return os.Rename(d.SpareMark(), d.unusedMark()) }

// Unused reports whether the folder has no keeper, and no work to keep.
func (d Dir) Unused() bool {
	return !d.Running() && (hostfs.Exists(d.unusedMark()) || !hostfs.Exists(d.Volume(vm.DataVolume)))
}

// remove takes the data volume first, so that what a kill leaves is Unused or still a spare.
func (d Dir) remove() error {
	return errors.Join(hostfs.RemoveAll(d.Volume(vm.DataVolume)), hostfs.RemoveAll(string(d)))
}

// clearLastRun removes what a keeper that was killed may have left.
func (d Dir) clearLastRun() {
	entries, _ := os.ReadDir(string(d)) // the boot says what is wrong with the folder
	for _, entry := range entries {
		if path := d.file(entry.Name()); path == d.pauseMark() || strings.HasPrefix(entry.Name(), ".partial-") {
			os.Remove(path)
		}
	}
}
