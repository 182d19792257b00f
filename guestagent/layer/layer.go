//go:build linux

// Package layer applies OCI layers to a file system, and packs them from one.
// It runs inside a sandbox, whose root confines every link that an archive may
// hold. Start from Apply and System.
package layer

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	whiteout    = ".wh."
	opaque      = ".wh..wh..opq"
	xattrPrefix = "SCHILY.xattr."
	bufferSize  = 256 << 10
)

type applier struct {
	root    string
	written map[string]bool // by this layer, with their folders: a whiteout hides only lower layers
	dirs    []*tar.Header   // whose times are set last
	buffer  []byte
}

// Apply reads a layer to its end and applies it below root.
func Apply(root string, layer io.Reader) error {
	a := newApplier(root)
	return a.read(layer, a.apply)
}

func newApplier(root string) *applier {
	return &applier{root: root, written: map[string]bool{}, buffer: make([]byte, bufferSize)}
}

func (a *applier) read(layer io.Reader, apply func(*tar.Header, io.Reader) error) error {
	buffered := bufio.NewReaderSize(layer, bufferSize)
	for archive := tar.NewReader(buffered); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("read the layer: %w", err)
		}
		if err := apply(header, archive); err != nil {
			return fmt.Errorf("unpack %q: %w", header.Name, err)
		}
	}
	for _, header := range a.dirs {
		_ = setTimes(a.path(header.Name), header) // a later entry may have replaced it
	}
	_, err := io.Copy(io.Discard, buffered)
	return err
}

func (a *applier) path(name string) string { return filepath.Join(a.root, filepath.Clean("/"+name)) }

func (a *applier) apply(header *tar.Header, content io.Reader) error {
	path := a.path(header.Name)
	dir, base := filepath.Dir(path), filepath.Base(path)
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader:
		return nil
	case header.PAXRecords[literal] != "":
	case base == opaque:
		a.markWritten(dir)
		return a.hide(dir)
	case strings.HasPrefix(base, whiteout):
		if name := base[len(whiteout):]; name != "" && name != "." && name != ".." {
			return a.hide(filepath.Join(dir, name))
		}
		return errors.New("a whiteout names no file")
	}
	return a.place(path, header, content)
}

// place makes an entry at path, in place of anything there but a folder for a folder.
func (a *applier) place(path string, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeChar || header.Typeflag == tar.TypeBlock {
		return nil // every sandbox gets its own /dev
	}
	err := a.create(path, header, content)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(path), 0o755) == nil {
		err = a.create(path, header, content)
	}
	if errors.Is(err, fs.ErrExist) {
		if info, _ := os.Lstat(path); header.Typeflag == tar.TypeDir && info != nil && info.IsDir() {
			err = nil
		} else if err = os.RemoveAll(path); err == nil {
			err = a.create(path, header, content)
		}
	}
	if err != nil {
		return err
	}
	a.markWritten(path)
	if header.Typeflag == tar.TypeLink {
		return nil
	}
	return a.setAttributes(path, header)
}

func (a *applier) markWritten(path string) {
	for ; !a.written[path]; path = filepath.Dir(path) {
		a.written[path] = true
	}
}

// hide removes what lower layers put at and below path.
func (a *applier) hide(path string) error {
	if !a.written[path] {
		// EBUSY is a mount point of the agent's, which stays.
		if err := os.RemoveAll(path); !errors.Is(err, unix.ENOTDIR) && !errors.Is(err, unix.EBUSY) {
			return err
		}
		return nil
	}
	if info, _ := os.Lstat(path); info == nil || !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		err = errors.Join(err, a.hide(filepath.Join(path, entry.Name())))
	}
	return err
}

// create makes the entry, and reads no content unless it could.
func (a *applier) create(path string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return unix.Mkdir(path, 0o755)
	case tar.TypeSymlink:
		return unix.Symlink(header.Linkname, path)
	case tar.TypeLink:
		return unix.Link(a.path(header.Linkname), path)
	case tar.TypeFifo:
		return unix.Mkfifo(path, 0o600)
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		f := os.NewFile(uintptr(fd), path)
		_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, a.buffer)
		return errors.Join(err, f.Close())
	default:
		return fmt.Errorf("unknown entry type %q", header.Typeflag)
	}
}

// setAttributes goes in this order because a change of owner clears setuid and capabilities.
func (a *applier) setAttributes(path string, header *tar.Header) error {
	// EINVAL is an owner that the container has no id for; the file stays root's.
	if err := unix.Lchown(path, header.Uid, header.Gid); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	if header.Typeflag != tar.TypeSymlink {
		if err := unix.Chmod(path, uint32(header.Mode&0o7777)); err != nil {
			return err
		}
	}
	for key, value := range header.PAXRecords {
		// overlayfs would obey its own attributes.
		if name, ok := strings.CutPrefix(key, xattrPrefix); ok && !strings.Contains(name, ".overlay.") {
			_ = unix.Lsetxattr(path, name, []byte(value), 0) // labels such as SELinux's do not apply here
		}
	}
	if header.Typeflag == tar.TypeDir {
		a.dirs = append(a.dirs, &tar.Header{Name: header.Name, ModTime: header.ModTime})
		return nil
	}
	return setTimes(path, header)
}

func setTimes(path string, header *tar.Header) error {
	at := unix.Timespec{Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())}
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}
