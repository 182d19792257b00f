package tree

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// stagePrefix starts the name that a replacement has just before it takes its place. No walk shows those.
const stagePrefix = ".sandbox-mcp-partial-"

func stageName(id uint64) string { return stagePrefix + strconv.FormatUint(id, 36) }

// renames keeps apart the replacements that share a staged name.
var renames [64]sync.Mutex

// renameOver has create make a whole file or link under a staged name, and renames that to name.
// The staged name follows from name, so what a kill left there goes when the write is repeated.
func (d Dir) renameOver(name string, create func(staged string) error) error {
	sum := sha256.Sum256([]byte(name))
	id := binary.BigEndian.Uint64(sum[:])
	staged, turn := stageName(id), &renames[id%uint64(len(renames))]
	turn.Lock()
	defer turn.Unlock()
	err := create(staged)
	if errors.Is(err, unix.EEXIST) && unix.Unlinkat(int(d), staged, 0) == nil {
		err = create(staged)
	}
	if err != nil {
		return err
	}
	if err = unix.Renameat(int(d), staged, int(d), name); err != nil {
		_ = unix.Unlinkat(int(d), staged, 0)
	}
	return err
}

const createFlags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL

// stage is a file being written. Where the disk allows, it has no name, so a killed process leaves nothing.
type stage struct {
	descriptor
	dir  Dir
	name string
}

func (d Dir) stage() (*stage, error) {
	if fd, err := d.createNameless(); err == nil {
		return &stage{descriptor: descriptor(fd), dir: d}, nil
	}
	name := stageName(rand.Uint64())
	fd, err := d.open(name, createFlags, 0o600)
	return &stage{descriptor(fd), d, name}, err
}

func (s *stage) place(name string, replace bool) error {
	link := func(name string) error { return s.dir.giveName(s.descriptor, name) }
	switch {
	case s.name == "" && replace:
		return s.dir.renameOver(name, link)
	case s.name == "":
		return link(name)
	case !replace && s.dir.Stat(name).Kind != Absent:
		return unix.EEXIST
	}
	err := unix.Renameat(int(s.dir), s.name, int(s.dir), name)
	if err == nil {
		s.name = ""
	}
	return err
}

func (s *stage) discard() {
	if s.Close(); s.name != "" {
		_ = unix.Unlinkat(int(s.dir), s.name, 0) // it may never have got the name
	}
}

// Replace puts a new file in place of name, whole or not at all. prepare is given its descriptor just before.
func (d Dir) Replace(name string, content []byte, prepare func(fd int) error) error {
	f, err := d.stage()
	if err != nil {
		return err
	}
	defer f.discard()
	if _, err := f.Write(content); err != nil {
		return err
	}
	if err := prepare(int(f.descriptor)); err != nil {
		return err
	}
	return f.place(name, true)
}

func (r *Receiver) putFile(old *Node, stat *unix.Stat_t, e *Entry, content io.Reader) (err error) {
	var small []byte
	if e.Size <= ChunkSize {
		buffer := chunks.Get().(*chunk)
		defer chunks.Put(buffer)
		small = buffer[:e.Size]
		if _, err := io.ReadFull(content, small); err != nil {
			return err
		}
		var digest Digest
		if r.Hash {
			digest = sha256.Sum256(small)
		}
		if err := r.endContent(e, content, digest); err != nil {
			return err
		}
	}
	if small != nil && old.Kind == Absent {
		err = r.create(old, e, small)
	} else {
		err = r.replace(old, stat, e, small, content)
	}
	if errors.Is(err, unix.EEXIST) { // it appeared meanwhile
		return ErrChanged
	}
	return err
}

func (r *Receiver) endContent(e *Entry, content io.Reader, digest Digest) error {
	var extra [1]byte
	if _, err := content.Read(extra[:]); !errors.Is(err, io.EOF) {
		return cmp.Or(err, ErrDiffers)
	}
	if r.Hash {
		return e.settle(digest)
	}
	return nil
}

// create writes a small new file in place, in one call. It is most of any tree.
func (r *Receiver) create(old *Node, e *Entry, content []byte) error {
	if err := r.clearWay(old, nil, e); err != nil {
		return err
	}
	fd, err := old.Dir.open(old.Name, createFlags, e.Mode)
	if err != nil {
		return err
	}
	f := &stage{descriptor(fd), old.Dir, old.Name}
	defer f.discard()
	if _, err := f.Write(content); err != nil {
		return err
	}
	f.name = ""
	r.own(old.Dir, old.Name)
	f.finish(old.Name, e)
	return nil
}

func (r *Receiver) replace(old *Node, stat *unix.Stat_t, e *Entry, small []byte, content io.Reader) error {
	f, err := old.Dir.stage()
	if err != nil {
		return err
	}
	defer f.discard()
	if small != nil {
		_, err = f.Write(small)
	} else {
		f.reserve(e.Size)
		var digest Digest
		if digest, err = copyLarge(f, content, e.Size, r.Hash); err == nil {
			err = r.endContent(e, content, digest)
		}
	}
	if err != nil {
		return err
	}
	_ = unix.Fchmod(int(f.descriptor), e.Mode) // some disks have no modes
	if err := r.clearWay(old, stat, e); err != nil {
		return err
	}
	if err := f.place(old.Name, old.Kind != Absent); err != nil {
		return err
	}
	if old.Kind == File {
		_ = unix.Fchown(int(f.descriptor), int(stat.Uid), int(stat.Gid)) // only root can
	} else {
		r.own(old.Dir, old.Name)
	}
	f.finish(old.Name, e)
	return nil
}

// finish gives a placed file its time and mode, and takes its stamp unless someone has written to it already.
func (s *stage) finish(name string, e *Entry) {
	s.dir.setTime(name, e.Time)
	var stat unix.Stat_t
	err := unix.Fstat(int(s.descriptor), &stat)
	if err == nil && entryOf(&stat).Mode != e.Mode { // the umask
		err = cmp.Or(unix.Fchmod(int(s.descriptor), e.Mode), unix.Fstat(int(s.descriptor), &stat))
	}
	if now := entryOf(&stat); err == nil && now.Size == e.Size && now.Time == e.Time {
		e.Stamp = now.Stamp
	}
}

func (r *Receiver) putLink(old *Node, e *Entry) error {
	create := func(name string) error {
		if err := unix.Symlinkat(e.Target, int(old.Dir), name); err != nil {
			return err
		}
		r.own(old.Dir, name)
		old.Dir.setTime(name, e.Time)
		return nil
	}
	if old.Kind == Absent {
		return create(old.Name)
	}
	return old.Dir.renameOver(old.Name, create)
}

func (d Dir) setTime(name string, nanoseconds int64) {
	at := unix.NsecToTimespec(nanoseconds)
	_ = unix.UtimesNanoAt(int(d), name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW) // only its owner can
}

// chmod goes through a descriptor, because fchmodat follows links.
func (d Dir) chmod(name string, mode uint32) error {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Fchmod(fd, mode)
}
