package proc

import (
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// macOS can neither mark a process nor adopt an orphan. So the sandbox is the
// process groups that it started, and a tag is one of them from some moment on:
// its id above that many bits of microseconds. A process that leaves its group is lost.
const momentBits = 47

type tags struct{}

var (
	epoch  = time.Now().UnixMicro()
	groups sync.Map // the ids of those that may still have a member
)

func newTag(group int) Tag {
	return Tag(group)<<momentBits | Tag(max(0, time.Now().UnixMicro()-epoch))
}

// Retag gives p a new tag. The children that it already has keep theirs.
func (t *Table) Retag(p *Process) (Tag, error) { return newTag(p.PID), nil }

func (t *Table) spawn(p *Process, spec Spec, attr *syscall.ProcAttr) (err error) {
	moment := newTag(0)
	if p.PID, err = syscall.ForkExec(spec.Path, spec.Args, attr); err != nil {
		return err
	}
	p.Tag = Tag(p.PID)<<momentBits | moment
	groups.Store(p.PID, nil)
	go forgetOnceEmpty(p)
	return nil
}

// forgetOnceEmpty lets go of a group's id long before the host can give it to another.
func forgetOnceEmpty(leader *Process) {
	for <-leader.done; len(members(leader.PID)) > 0; {
		time.Sleep(100 * time.Millisecond)
	}
	groups.Delete(leader.PID)
}

func (t *Table) attributes(spec Spec) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Setctty: spec.TTY}
}

func members(group int) []unix.KinfoProc {
	if _, ours := groups.Load(group); !ours {
		return nil
	}
	found, _ := unix.SysctlKinfoProcSlice("kern.proc.pgrp", group) // it may have emptied
	return found
}

func describe(p *unix.KinfoProc) Info {
	const stopped, zombie = 4, 5 // SSTOP and SZOMB
	return Info{PID: int(p.Proc.P_pid), Parent: int(p.Eproc.Ppid), Zombie: p.Proc.P_stat == zombie, Stopped: p.Proc.P_stat == stopped}
}

// Tag returns a tag that p's whole group bears, unless p is this process or has gone.
func (p Info) Tag() (Tag, bool) {
	group, err := syscall.Getpgid(p.PID)
	return Tag(group) << momentBits, err == nil && p.PID != os.Getpid()
}

// bearers lists the group's leader, and the members that neither are nor have a parent from before the tag.
func (tag Tag) bearers() (found []int) {
	group, since := int(tag>>momentBits), epoch+int64(tag&(1<<momentBits-1))
	all, older := members(group), map[int]bool{}
	for i := range all {
		pid := int(all[i].Proc.P_pid)
		older[pid] = pid != group && all[i].Proc.P_starttime.Nano()/1000 < since
	}
	for i := range all {
		if p := describe(&all[i]); !p.Zombie && !older[p.PID] && !older[p.Parent] {
			found = append(found, p.PID)
		}
	}
	return found
}

// List returns the sandbox's processes, this one included, and never any other. It knows neither CPU nor Resident.
func List() []Info {
	list := []Info{{PID: os.Getpid(), Parent: os.Getppid()}}
	for group := range groups.Range {
		all := members(group.(int))
		for i := range all {
			list = append(list, describe(&all[i]))
		}
	}
	return list
}

// SignalAll signals the sandbox's other processes.
func SignalAll(sig syscall.Signal) { signalListed(sig) }

// AdoptOrphans does nothing: on macOS they all go to launchd.
func AdoptOrphans() error { return nil }
