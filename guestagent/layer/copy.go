//go:build linux

package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/tree"
)

// Copy puts sources, as wire.BuildCopy describes them, at target. A nil owner or
// mode keeps their own. Unlike a layer, a copy goes through links to folders,
// and removes none. It returns the paths that it has written, with their folders.
func Copy(sources io.Reader, target string, owner *tree.Owner, mode *int64) (written map[string]bool, err error) {
	a := newApplier(filepath.Clean(target))
	isFolder := strings.HasSuffix(target, "/") || leadsToFolder(target)
	if isFolder {
		if err := a.makeFolders(a.root, owner); err != nil {
			return nil, err
		}
	}
	entries := 0
	return a.written, a.read(sources, func(h *tar.Header, content io.Reader) error {
		if owner != nil {
			h.Uid, h.Gid = owner.UID, owner.GID
		}
		if mode != nil {
			h.Mode = *mode
		}
		path := a.path(h.Name)
		if entries++; !isFolder {
			if entries > 1 {
				return errors.New("there are several sources, so the destination must end with a slash")
			}
			if isFolder = strings.HasPrefix(h.Name, "./"); !isFolder {
				path = a.root
			}
		}
		if h.Typeflag == tar.TypeDir && path == a.root { // a folder's contents are copied, not the folder
			return a.makeFolders(path, owner)
		}
		if err := a.makeFolders(filepath.Dir(path), owner); err != nil {
			return err
		}
		switch info, _ := os.Lstat(path); {
		case info == nil:
		case info.IsDir() && h.Typeflag != tar.TypeDir:
			return fmt.Errorf("%s is a folder, which a file cannot replace", path)
		case !info.IsDir() && h.Typeflag == tar.TypeDir && leadsToFolder(path):
			return nil
		}
		return a.place(path, h, content)
	})
}

func leadsToFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// makeFolders gives those that it makes to owner.
func (a *applier) makeFolders(path string, owner *tree.Owner) error {
	if a.written[path] {
		return nil
	}
	if !leadsToFolder(path) {
		if err := a.makeFolders(filepath.Dir(path), owner); err != nil {
			return err
		}
		if err := os.Mkdir(path, 0o755); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s is not a folder", path)
		} else if err != nil {
			return err
		}
		if owner != nil {
			_ = os.Lchown(path, owner.UID, owner.GID) // fails for an owner that the container has no id for
		}
	}
	a.markWritten(path)
	return nil
}

// Read writes the files that patterns match as sources for Copy, without the folders in omit.
func Read(w io.Writer, patterns, omit []string) error {
	a := newArchive(w)
	a.omit = map[inode]bool{}
	for _, path := range omit {
		if e, err := lookUp(unix.AT_FDCWD, path); err == nil {
			a.omit[inode{e.Dev, e.Ino}] = true
		}
	}
	found := false
	for _, pattern := range patterns {
		paths := []string{filepath.Join("/", pattern)}
		if _, err := os.Lstat(paths[0]); err != nil && strings.ContainsAny(pattern, "*?[") {
			paths, _ = filepath.Glob(paths[0]) // a bad pattern matches nothing
		}
		for _, path := range paths {
			if err := a.addSource(path); err != nil {
				return err
			}
			found = true
		}
	}
	if !found {
		return fmt.Errorf("nothing there matches %.200s", strings.Join(patterns, " "))
	}
	return a.close()
}

func (a *archive) addSource(path string) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return fmt.Errorf("the stage or image that it copies from has no %.200q", path)
	}
	e, err := lookUp(unix.AT_FDCWD, resolved)
	if err != nil {
		return err
	}
	clear(a.links) // a later source may replace the first name
	if e.is(unix.S_IFDIR) {
		return a.addTree(e, ".", false)
	}
	return a.addTree(e, filepath.Base(path), false)
}
