//go:build linux

package proc

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Tag ties processes to the call that started them. A daemon sheds its parent
// and its session, but inherits its limits, so the tag is the soft
// RLIMIT_LOCKS, which Linux does not enforce.
type Tag uint64

const firstTag, untagged = Tag(1 << 30), Tag(unix.RLIM_INFINITY)

func (t *Table) newTag() Tag { return firstTag + Tag(t.tags.Add(1)) }

// Retag gives p a new tag. The children that it already has keep theirs.
func (t *Table) Retag(p *Process) (Tag, error) {
	tag := t.newTag()
	return tag, tag.mark(p.PID)
}

func (tag Tag) mark(pid int) error {
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(tag), Max: unix.RLIM_INFINITY}, nil)
}

// bearers lists the live processes with the tag, and their descendants that
// have lost it, as su and sudo make them.
func (tag Tag) bearers() []int {
	var found []int
	strays := map[int][]int{} // by parent
	for _, p := range List() {
		var limit unix.Rlimit
		if p.Zombie || p.PID == os.Getpid() || unix.Prlimit(p.PID, unix.RLIMIT_LOCKS, nil, &limit) != nil {
			continue
		}
		if borne := Tag(limit.Cur); borne == tag {
			found = append(found, p.PID)
		} else if borne < firstTag || borne == untagged {
			strays[p.Parent] = append(strays[p.Parent], p.PID)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, strays[found[i]]...)
	}
	return found
}

// Signal signals the tag's bearers but the process spare, and counts them. Signal 0 only counts.
func (tag Tag) Signal(sig syscall.Signal, spare int) (count int) {
	for _, pid := range tag.bearers() {
		if pid != spare && syscall.Kill(pid, sig) == nil {
			count++
		}
	}
	return count
}

// Kill kills the tag's bearers until none is left. It gives up on those that
// the kernel will not let die.
func (tag Tag) Kill() {
	for start := time.Now(); tag.Signal(syscall.SIGKILL, 0) > 0 && time.Since(start) < 10*time.Second; {
		time.Sleep(time.Millisecond)
	}
}

// Limits is the soft limits through which a command can cripple its shell.
type Limits [8]uint64

// Limits returns the current limits of p, or zeros once it has gone.
func (p *Process) Limits() (limits Limits) {
	for i, resource := range [len(limits)]int{
		unix.RLIMIT_AS, unix.RLIMIT_CPU, unix.RLIMIT_DATA, unix.RLIMIT_FSIZE,
		unix.RLIMIT_NOFILE, unix.RLIMIT_NPROC, unix.RLIMIT_STACK, unix.RLIMIT_SIGPENDING,
	} {
		var limit unix.Rlimit
		_ = unix.Prlimit(p.PID, resource, nil, &limit)
		limits[i] = limit.Cur
	}
	return limits
}

// Info is one line of the process list.
type Info struct {
	PID, Parent int
	Zombie      bool
	Stopped     bool          // by a signal or a tracer
	CPU         time.Duration // its own and its reaped children's
	Resident    int64         // bytes
}

// List reads the processes in /proc, without kernel threads.
func List() []Info {
	const kernelThread, tick = 0x00200000, 10 * time.Millisecond
	entries, _ := os.ReadDir("/proc")
	var list []Info
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) < 22 {
			continue
		}
		field := func(number int) int64 { // as proc(5) numbers them
			n, _ := strconv.ParseInt(string(fields[number-3]), 10, 64)
			return n
		}
		if field(9)&kernelThread == 0 {
			list = append(list, Info{
				PID: pid, Parent: int(field(4)),
				Zombie:   fields[0][0] == 'Z' && field(20) <= 1, // a leader may exit before its threads
				Stopped:  fields[0][0] == 'T' || fields[0][0] == 't',
				CPU:      time.Duration(field(14)+field(15)+field(16)+field(17)) * tick,
				Resident: field(24) * int64(os.Getpagesize()),
			})
		}
	}
	return list
}
