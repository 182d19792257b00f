package template

import "golang.org/x/sys/unix"

// Stamp is a file as it was at one time. Any write changes it, and no program can set it back.
type Stamp struct {
	Path    string
	Inode   uint64
	Size    int64
	Changed int64 // its ctime
}

// StampOf returns the file's stamp now.
func StampOf(path string) (Stamp, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return Stamp{Path: path, Inode: stat.Ino, Size: stat.Size, Changed: stat.Ctim.Nano()}, err
}

// Holds reports whether the file is still as it was.
func (s Stamp) Holds() bool {
	now, err := StampOf(s.Path)
	return err == nil && now == s
}
