package tree

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Dir is an open folder. Its methods take single names, and follow no link.
// os.Root would follow those that stay inside, and walks the whole path for every call.
type Dir int

// OpenRoot opens the folder of a root.
func OpenRoot(root *os.Root) (Dir, error) {
	f, err := root.Open(".")
	if err != nil {
		return -1, err
	}
	defer f.Close()
	return Dir(f.Fd()).Folder(".")
}

// Close closes the folder.
func (d Dir) Close() error { return unix.Close(int(d)) }

// uninterrupted repeats a call that a signal cut short, as happens on network and FUSE disks.
func uninterrupted[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}

func (d Dir) open(name string, flags int, mode uint32) (int, error) {
	return uninterrupted(func() (int, error) {
		return unix.Openat(int(d), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, mode)
	})
}

// Folder opens a folder in d.
func (d Dir) Folder(name string) (Dir, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	return Dir(fd), err
}

var listBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// Names lists the folder, sorted.
func (d Dir) Names() (names []string, _ error) {
	if _, err := unix.Seek(int(d), 0, io.SeekStart); err != nil {
		return nil, err
	}
	buffer := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buffer)
	for {
		n, err := uninterrupted(func() (int, error) { return unix.ReadDirent(int(d), buffer[:]) })
		if err != nil || n == 0 {
			slices.Sort(names)
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

func (d Dir) lstat(name string) (stat unix.Stat_t, err error) {
	_, err = uninterrupted(func() (int, error) { return 0, unix.Fstatat(int(d), name, &stat, unix.AT_SYMLINK_NOFOLLOW) })
	return stat, err
}

// Stat describes a name, without its digest. What cannot be described is Omitted.
func (d Dir) Stat(name string) Entry {
	stat, err := d.lstat(name)
	return d.describe(name, &stat, err)
}

func (d Dir) describe(name string, stat *unix.Stat_t, err error) (e Entry) {
	if err == nil {
		if e = entryOf(stat); e.Kind == Link {
			target := make([]byte, MaxPath)
			var n int
			n, err = unix.Readlinkat(int(d), name, target)
			e.Target = string(target[:max(n, 0)])
		}
	}
	if err != nil {
		return failed("", err)
	}
	return e
}

// failed is the entry of a path that could not be reached.
func failed(path string, err error) Entry {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return Entry{Path: path}
	}
	return Entry{Path: path, State: State{Kind: Omitted}, Reason: err.Error()}
}

var errSpecial = errors.New("a FIFO, socket or device")

func entryOf(stat *unix.Stat_t) Entry {
	e := Entry{Time: stat.Mtim.Nano(), State: State{Mode: uint32(stat.Mode & 0o777)}} //nolint:unconvert // 16 bits on macOS
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		e.Kind, e.Size = File, stat.Size
	case unix.S_IFDIR:
		e.Kind = Folder
	case unix.S_IFLNK:
		e.Kind, e.Mode = Link, 0
	default:
		return failed("", errSpecial)
	}
	// A file changed in this tick of the disk's clock can change again and show no sign of it.
	tick := 30 * time.Millisecond
	if stat.Mtim.Nsec == 0 {
		tick = 2 * time.Second
	}
	if time.Since(time.Unix(0, e.Time)).Abs() > tick {
		e.Stamp = stampOf(stat)
	}
	return e
}

func stampOf(stat *unix.Stat_t) (s Stamp) {
	for _, part := range [...]Stamp{Stamp(stat.Ino), Stamp(stat.Size), Stamp(stat.Mode), Stamp(stat.Mtim.Nano()), Stamp(stat.Ctim.Nano())} {
		s = (s ^ part) * 0x9e3779b97f4a7c15
		s ^= s >> 32
	}
	return s
}

// Open opens a regular file, and describes it as it is now.
func (d Dir) Open(name string) (io.ReadCloser, Entry, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, Entry{}, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errSpecial
	}
	if err != nil {
		unix.Close(fd)
		return nil, Entry{}, err
	}
	return descriptor(fd), entryOf(&stat), nil
}

// ReadFile returns at most limit bytes of a regular file.
func (d Dir) ReadFile(name string, limit int64) ([]byte, error) {
	f, e, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content := make([]byte, min(e.Size, limit))
	_, err = io.ReadFull(f, content)
	return content, err
}

// Identify is Stat with a file's digest.
func (d Dir) Identify(name string) Entry {
	e := d.Stat(name)
	if e.Kind != File {
		return e
	}
	f, e, err := d.Open(name)
	if err == nil {
		defer f.Close()
		e.Digest, err = digestOf(io.LimitReader(f, e.Size))
	}
	if err != nil {
		return failed("", err)
	}
	return e
}

func digestOf(r io.Reader) (Digest, error) {
	hash, buffer := sha256.New(), chunks.Get().(*chunk)
	defer chunks.Put(buffer)
	_, err := io.CopyBuffer(hash, r, buffer[:])
	return Digest(hash.Sum(nil)), err
}

// descriptor is a regular file, without the calls that os.File makes to see whether it can be polled.
type descriptor int

func (f descriptor) Read(p []byte) (int, error) {
	n, err := uninterrupted(func() (int, error) { return unix.Read(int(f), p) })
	if n == 0 && len(p) > 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}

func (f descriptor) Write(p []byte) (written int, _ error) {
	for written < len(p) {
		n, err := uninterrupted(func() (int, error) { return unix.Write(int(f), p[written:]) })
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

func (f descriptor) Close() error { return unix.Close(int(f)) }
