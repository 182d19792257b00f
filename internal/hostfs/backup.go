package hostfs

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// What `tmutil addexclusion` sets: an attribute that holds the string
// "com.apple.backupd" as a binary property list.
const (
	backupAttribute = "com.apple.metadata:com_apple_backup_excludeItem"
	backupValue     = "bplist00\x5f\x10\x11com.apple.backupd\x08" +
		"\x00\x00\x00\x00\x00\x00\x01\x01" + // sizes of an offset and a reference
		"\x00\x00\x00\x00\x00\x00\x00\x01" + // objects
		"\x00\x00\x00\x00\x00\x00\x00\x00" + // the top one
		"\x00\x00\x00\x00\x00\x00\x00\x1c" // where the offsets start
)

// ExcludeFromBackups keeps Time Machine from copying dir, whose sparse disks change all the time.
func ExcludeFromBackups(dir string) {
	if runtime.GOOS == "darwin" {
		_ = unix.Setxattr(dir, backupAttribute, []byte(backupValue), 0) // a volume without attributes is not backed up
	}
}
