//go:build linux

package layer

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// literal marks an entry whose name only looks like a whiteout's.
const literal = "SANDBOXMCP.literal"

// archive writes files to a tar. It reaches them through their folders'
// descriptors and follows no link, so nothing that runs meanwhile can lead it astray.
type archive struct {
	out    *bufio.Writer
	tar    *tar.Writer
	links  map[inode]string // the first name of each file that has several
	due    []*tar.Header    // folders that are written only once something in them is
	omit   map[inode]bool   // folders that addTree leaves out
	buffer []byte
}

type inode struct{ device, number uint64 }

func newArchive(w io.Writer) *archive {
	out := bufio.NewWriterSize(w, bufferSize)
	return &archive{out: out, tar: tar.NewWriter(out), links: map[inode]string{}, buffer: make([]byte, bufferSize)}
}

func (a *archive) close() error { return errors.Join(a.tar.Close(), a.out.Flush()) }

// entry is a name in an open folder.
type entry struct {
	dir  int
	name string
	unix.Stat_t
}

func (e *entry) is(kind uint32) bool { return e.Mode&unix.S_IFMT == kind }

func (e *entry) open() (*os.File, error) {
	fd, err := unix.Openat(e.dir, e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), e.name), nil
}

func lookUp(dir int, name string) (*entry, error) {
	e := &entry{dir: dir, name: name}
	return e, unix.Fstatat(dir, name, &e.Stat_t, unix.AT_SYMLINK_NOFOLLOW)
}

// list returns a folder's entries by name.
func list(dir *os.File) (entries []*entry, _ error) {
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	for _, name := range names {
		if e, err := lookUp(int(dir.Fd()), name); err == nil {
			entries = append(entries, e)
		} else if !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
	}
	return entries, nil
}

func (e *entry) header(name string, kind byte) *tar.Header {
	h := &tar.Header{
		Format: tar.FormatPAX, Name: name, Typeflag: kind, Mode: int64(e.Mode & 0o7777),
		Uid: int(e.Uid), Gid: int(e.Gid), ModTime: time.Unix(e.Mtim.Unix()), PAXRecords: map[string]string{},
	}
	if strings.HasPrefix(path.Base(name), whiteout) {
		h.PAXRecords[literal] = "1"
	}
	return h
}

// addXattrs copies f's attributes to h, and reports whether overlayfs has made f opaque.
func (a *archive) addXattrs(h *tar.Header, f *os.File) (isOpaque bool) {
	size, err := unix.Flistxattr(int(f.Fd()), a.buffer)
	if err != nil { // the file system has none
		return false
	}
	for name := range strings.SplitSeq(string(a.buffer[:size]), "\x00") {
		if name == "" || name == "security.selinux" {
			continue
		}
		size, err := unix.Fgetxattr(int(f.Fd()), name, a.buffer)
		switch {
		case err != nil:
		case strings.HasSuffix(name, ".overlay.opaque"):
			isOpaque = string(a.buffer[:size]) == "y"
		case !strings.Contains(name, ".overlay."):
			h.PAXRecords[xattrPrefix+name] = string(a.buffer[:size])
		}
	}
	return isOpaque
}

// write writes the folders that are due, and then h unless it is nil.
func (a *archive) write(h *tar.Header) error {
	if h != nil {
		a.due = append(a.due, h)
	}
	for _, next := range a.due {
		if len(next.Name) >= unix.PathMax-1 {
			return errors.New("the path is too long to be unpacked again; move or remove it")
		}
		if err := a.tar.WriteHeader(next); err != nil {
			return err
		}
	}
	a.due = a.due[:0]
	return nil
}

// addFile writes anything but a folder. Sockets and devices belong to one run, and are left out.
func (a *archive) addFile(e *entry, name string) error {
	id := inode{e.Dev, e.Ino}
	switch first, linked := a.links[id]; {
	case linked:
		h := e.header(name, tar.TypeLink)
		h.Linkname = first
		return a.write(h)
	case e.is(unix.S_IFIFO):
		return a.write(e.header(name, tar.TypeFifo))
	case e.is(unix.S_IFLNK):
		size, err := unix.Readlinkat(e.dir, e.name, a.buffer)
		if err != nil {
			return err
		}
		h := e.header(name, tar.TypeSymlink)
		h.Linkname = string(a.buffer[:size])
		return a.write(h)
	case !e.is(unix.S_IFREG):
		return nil
	}
	f, err := e.open()
	if err != nil {
		return err
	}
	defer f.Close()
	if e.Nlink > 1 {
		a.links[id] = name
	}
	h := e.header(name, tar.TypeReg)
	h.Size = e.Size
	a.addXattrs(h, f)
	return a.addContent(h, f)
}

func (a *archive) addContent(h *tar.Header, content io.Reader) error {
	if err := a.write(h); err != nil {
		return err
	}
	copied, err := io.CopyBuffer(a.tar, io.LimitReader(content, h.Size), a.buffer)
	if err == nil && copied < h.Size {
		err = errors.New("it shrank while it was read; try again")
	}
	return err
}

// addTree writes e and all that is below it. With alone, a folder hides what lower layers have there.
func (a *archive) addTree(e *entry, name string, alone bool) error {
	if !e.is(unix.S_IFDIR) {
		return packError(name, a.addFile(e, name))
	}
	if a.omit[inode{e.Dev, e.Ino}] {
		return nil
	}
	dir, err := e.open()
	if err != nil {
		return packError(name, err)
	}
	defer dir.Close()
	h := e.header(name+"/", tar.TypeDir)
	a.addXattrs(h, dir)
	entries, err := list(dir)
	if err = errors.Join(err, a.write(h)); err == nil && alone {
		err = a.write(&tar.Header{Name: name + "/" + opaque, Typeflag: tar.TypeReg})
	}
	if err != nil {
		return packError(name, err)
	}
	for _, child := range entries {
		if err := a.addTree(child, name+"/"+child.name, false); err != nil {
			return err
		}
	}
	return nil
}

func packError(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("pack %.300q: %w", path.Join("/", name), err)
}

// PackFolder writes a layer that replaces one folder of root, which is a descriptor.
func PackFolder(w io.Writer, root int, name string) error {
	e, err := lookUp(root, name)
	if err != nil {
		return packError(name, err)
	}
	a := newArchive(w)
	if err := a.addTree(e, name, true); err != nil {
		return err
	}
	return a.close()
}
