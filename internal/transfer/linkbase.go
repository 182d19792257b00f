package transfer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
)

// LinkBase shares the files of a base, which are replaced but never changed. It does nothing if there is none at from.
func LinkBase(from, to string) (err error) {
	if !hostfs.Exists(from) {
		return nil
	}
	for range 10 { // a file that vanishes was merged into one that the walk may have missed
		if err = errors.Join(os.RemoveAll(to), linkTree(from, to)); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

func linkTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		switch link := to + path[len(from):]; {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(link, 0o700)
		default:
			return os.Link(path, link)
		}
	})
}
