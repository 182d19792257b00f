package proc

import (
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// A daemon sheds its parent and its session, but inherits its limits, so a tag
// is the soft RLIMIT_LOCKS, which Linux does not enforce.
const firstTag, untagged = Tag(1 << 30), Tag(unix.RLIM_INFINITY)

// tags counts those handed out.
type tags struct{ atomic.Uint64 }

func (t *Table) newTag() Tag { return firstTag + Tag(t.tags.Add(1)) }

// Retag gives p a new tag. The children that it already has keep theirs.
func (t *Table) Retag(p *Process) (Tag, error) {
	tag := t.newTag()
	return tag, tag.mark(p.PID)
}

func (tag Tag) mark(pid int) error {
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(tag), Max: unix.RLIM_INFINITY}, nil)
}

// Tag returns the tag that p bears, unless p is this process or has gone.
func (p Info) Tag() (Tag, bool) {
	var limit unix.Rlimit
	err := unix.Prlimit(p.PID, unix.RLIMIT_LOCKS, nil, &limit)
	return Tag(limit.Cur), err == nil && p.PID != os.Getpid()
}

// bearers lists the live processes with the tag, and their descendants that
// have lost it, as su and sudo make them.
func (tag Tag) bearers() []int {
	var found []int
	strays := map[int][]int{} // by parent
	for _, p := range List() {
		switch borne, ok := p.Tag(); {
		case !ok || p.Zombie:
		case borne == tag:
			found = append(found, p.PID)
		case borne < firstTag || borne == untagged:
			strays[p.Parent] = append(strays[p.Parent], p.PID)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, strays[found[i]]...)
	}
	return found
}

// spawn fills in p. The child inherits the tag, so none of its own children can miss it.
func (t *Table) spawn(p *Process, spec Spec, attr *syscall.ProcAttr) (err error) {
	p.Tag = t.newTag()
	if err := p.Tag.mark(0); err != nil {
		return err
	}
	p.PID, err = syscall.ForkExec(spec.Path, spec.Args, attr)
	_ = untagged.mark(0) // it has just been lowered, so it can be raised
	return err
}

func (t *Table) attributes(spec Spec) *syscall.SysProcAttr {
	sys := &syscall.SysProcAttr{Setsid: true, Setctty: spec.TTY}
	if t.options.Cgroup != nil {
		sys.UseCgroupFD, sys.CgroupFD = true, int(t.options.Cgroup.Fd())
	}
	switch user := spec.User; {
	case t.options.OwnUser, user.UID == 0 && user.GID == 0:
	case t.options.SingleID:
		sys.Cloneflags = syscall.CLONE_NEWUSER
		sys.UidMappings = []syscall.SysProcIDMap{{ContainerID: user.UID, Size: 1}}
		sys.GidMappings = []syscall.SysProcIDMap{{ContainerID: user.GID, Size: 1}}
	default:
		sys.Credential = &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID), Groups: user.Groups}
	}
	return sys
}
