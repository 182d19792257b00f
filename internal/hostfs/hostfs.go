// Package hostfs has the file operations that keep stored data whole when
// several processes share it and any of them may be killed.
package hostfs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile replaces path with data, whole or not at all. Only the user can read it.
func WriteFile(path string, data []byte) error { return WriteFrom(path, bytes.NewReader(data)) }

// WriteFrom is WriteFile for a stream. If r fails, path is left as it was.
func WriteFrom(path string, r io.Reader) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if _, err = io.Copy(f, r); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// Exists reports whether anything is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// BuildOnce makes sure that the folder dir exists, calling build to fill an
// empty folder beside it if it does not. One process builds at a time, and dir
// appears only when complete.
func BuildOnce(ctx context.Context, dir string, build func(scratch string) error) error {
	if Exists(dir) {
		return nil
	}
	lock, err := Lock(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if Exists(dir) {
		return nil
	}
	scratch := dir + ".partial"
	if err := RemoveAll(scratch); err != nil {
		return err
	}
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return err
	}
	if err := build(scratch); err != nil {
		return errors.Join(err, RemoveAll(scratch))
	}
	return os.Rename(scratch, dir)
}

// RemoveAll is os.RemoveAll that also removes folders whose mode shuts their
// owner out, as overlayfs and Go's module cache make them.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	openUp(parent, filepath.Base(path))
	return os.RemoveAll(path)
}

// openUp gives the owner access to every folder below name. What it cannot
// change shows in the removal that follows.
func openUp(parent *os.Root, name string) {
	_ = parent.Chmod(name, 0o700)
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			openUp(dir, entry.Name())
		}
	}
}
