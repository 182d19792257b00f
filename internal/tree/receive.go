package tree

import (
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// Why an entry was not written. What was at its path is untouched.
var (
	ErrExists    = errors.New("it exists")
	ErrChanged   = errors.New("both sides changed it")
	ErrDiffers   = errors.New("its content is not what was announced")
	ErrCollision = errors.New("this disk takes its name for another that differs in case or accents")
	ErrNotEmpty  = errors.New("a folder that is not empty is there")
	errInTheWay  = errors.New("a link or a file is where its folder should be")
)

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Receiver writes entries below a folder. A file is replaced whole or not at all. Close it at the end.
type Receiver struct {
	Root Dir
	// Owner, if set, gets what is new. What is replaced keeps its owner, where that can be done.
	Owner *Owner
	// Hash fills in each file's digest, and refuses a file that has another already.
	Hash bool
	// Spelling refuses a name that the disk confuses with another.
	Spelling bool
	// Changing, if set, is called just before old, which may be Absent, gives way to e. An error prevents that.
	Changing func(old *Node, e *Entry) error

	cursor  Cursor
	folders []Entry // get their mode and time at the end
	listed  listings
}

// Put writes one entry, or deletes it if it is Absent, and sets its Stamp to
// this disk's. An error concerns this entry alone, unless it is Fatal.
func (r *Receiver) Put(e *Entry, content io.Reader) error {
	e.Stamp = 0
	old, stat, err := r.find(e)
	if old == nil {
		return err
	}
	if done, err := r.admit(old, e, content); done || err != nil {
		return err
	}
	if e.Kind == File {
		return r.putFile(old, stat, e, content)
	}
	if err := r.clearWay(old, stat, e); err != nil {
		return err
	}
	switch e.Kind {
	case Folder:
		r.folders = append(r.folders, *e)
		return r.makeFolder(old.Dir, old.Path)
	case Link:
		return r.putLink(old, e)
	default:
		return nil
	}
}

// Fatal reports whether an error from Put would hold for the entries to come.
func Fatal(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EROFS)
}

// find returns what is at the entry's path now, or nil if there is nothing more to do.
func (r *Receiver) find(e *Entry) (*Node, *unix.Stat_t, error) {
	r.cursor.Root, r.cursor.create, r.cursor.check = r.Root, nil, r.checkSpelling
	needsOld := e.If == IfUnchanged && e.Base.Kind != Absent
	if e.Kind != Absent && !needsOld {
		r.cursor.create = r.makeFolder
	}
	dir, name, err := r.cursor.Reach(e.Path)
	switch missing := err != nil && failed("", err).Kind == Absent; {
	case missing && e.Kind == Absent:
		return nil, nil, nil
	case missing && needsOld:
		return nil, nil, ErrChanged
	case missing:
		return nil, nil, errInTheWay
	case err != nil:
		return nil, nil, err
	}
	stat, err := dir.lstat(name)
	if err == nil {
		err = r.checkSpelling(dir, e.Path)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, nil, err
	}
	old := &Node{Entry: dir.describe(name, &stat, err), Dir: dir, Name: name}
	old.Path = e.Path
	return old, &stat, nil
}

func (r *Receiver) checkSpelling(parent Dir, path string) error {
	if !r.Spelling {
		return nil
	}
	return r.listed.check(parent, path)
}

// admit applies the entry's condition. It is done if the path already is as the entry wants it.
func (r *Receiver) admit(old *Node, e *Entry, content io.Reader) (done bool, _ error) {
	switch {
	case old.Kind == Folder && e.Kind == Folder:
		if e.If != Always && (e.If != IfUnchanged || old.State != e.Base) {
			return true, nil
		}
		if r.Changing != nil && old.Mode != e.Mode {
			if err := r.Changing(old, e); err != nil {
				return true, err
			}
		}
		r.folders = append(r.folders, *e)
		return true, nil
	case old.Kind == Absent && e.Kind == Absent:
		return true, nil
	case old.Kind == Omitted:
		return false, errors.New("what is there cannot be replaced: " + old.Reason)
	case e.If == IfAbsent && old.Kind != Absent:
		return false, ErrExists
	case e.If == Always && old.Kind == Link && e.Kind == Folder:
		return false, errInTheWay
	case e.If != IfUnchanged || old.Stamp.Matches(e.BaseStamp):
		return false, nil
	}
	now := old.Identify()
	if now.State == e.Base || now.Kind == Folder && e.Base.Kind == Folder {
		return false, nil
	}
	return true, converge(old, now, e, content)
}

// converge succeeds if the other side's change is the one that e brings.
func converge(old *Node, now Entry, e *Entry, content io.Reader) error {
	if e.Kind == File && now.Kind == File && e.Size == now.Size {
		digest, err := digestOf(content)
		if err != nil {
			return err
		}
		if err := e.settle(digest); err != nil {
			return err
		}
		const executable = 0o100
		if e.Base.Kind == Absent && digest == now.Digest && e.Mode != now.Mode && (e.Mode^now.Mode)&executable == 0 {
			return old.Dir.chmod(old.Name, e.Mode) // two copies, made under different umasks
		}
	}
	if now.State != e.State {
		return ErrChanged
	}
	e.Stamp = now.Stamp
	return nil
}

// settle gives e the digest of the content that came with it.
func (e *Entry) settle(digest Digest) error {
	if e.Digest != (Digest{}) && e.Digest != digest {
		return ErrDiffers
	}
	e.Digest = digest
	return nil
}

// clearWay is the last step before a change. It removes the old entry unless a rename will replace it.
func (r *Receiver) clearWay(old *Node, stat *unix.Stat_t, e *Entry) error {
	if old.Kind == Folder {
		if dir, err := old.Dir.Folder(old.Name); err == nil {
			names, _ := dir.Names() // removing it is the real test
			if dir.Close(); len(names) > 0 {
				return ErrNotEmpty
			}
		}
	} else if old.Kind != Absent && e.If != Always {
		if now, err := old.Dir.lstat(old.Name); err != nil || stampOf(&now) != stampOf(stat) {
			return ErrChanged
		}
	}
	if r.Changing != nil {
		if err := r.Changing(old, e); err != nil {
			return err
		}
	}
	switch {
	case old.Kind == Folder:
		return unix.Unlinkat(int(old.Dir), old.Name, unix.AT_REMOVEDIR)
	case old.Kind != Absent && (e.Kind == Absent || e.Kind == Folder):
		return unix.Unlinkat(int(old.Dir), old.Name, 0)
	default:
		return nil
	}
}

func (r *Receiver) makeFolder(parent Dir, path string) error {
	_, name := Split(path)
	if err := unix.Mkdirat(int(parent), name, 0o755); err != nil {
		return err
	}
	if r.own(parent, name); r.Spelling {
		r.listed.add(path)
	}
	return nil
}

func (r *Receiver) own(dir Dir, name string) {
	if r.Owner != nil {
		_ = unix.Fchownat(int(dir), name, r.Owner.UID, r.Owner.GID, unix.AT_SYMLINK_NOFOLLOW) // fails where owners are flattened
	}
}

// Close gives the folders their modes and times, which writing in them needed or changed.
func (r *Receiver) Close() {
	r.cursor.create, r.cursor.check = nil, nil
	for _, e := range slices.Backward(r.folders) {
		if dir, name, err := r.cursor.Reach(e.Path); err == nil && dir.Stat(name).Kind == Folder {
			_ = dir.chmod(name, e.Mode) // some disks have no modes
			dir.setTime(name, e.Time)
		}
	}
	r.folders = nil
	r.cursor.Close()
}
