package hostfs

import "golang.org/x/sys/unix"

// NearlyFull reports whether the file system that holds path has less than 4 MiB left for an ordinary user.
func NearlyFull(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Blocks > 0 && stat.Bavail*uint64(stat.Bsize) < 4<<20
}
