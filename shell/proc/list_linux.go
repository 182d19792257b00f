package proc

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Mark sets the processes of one sandbox apart from the host's, among which
// they run. It is their soft RLIMIT_RSS, which Linux does not enforce.
type Mark uint64

// Marks lie in a range that no real limit does.
const markRange, markBits = 0x5b << 54, 54

// NewMark makes a mark of a number that is the sandbox's alone.
func NewMark(unique uint64) Mark { return Mark(markRange | unique&(1<<markBits-1)) }

func markOf(pid int) Mark {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_RSS, nil, &limit) != nil || NewMark(limit.Cur) != Mark(limit.Cur) {
		return 0
	}
	return Mark(limit.Cur)
}

// On reports whether a process or a thread bears the mark.
func (m Mark) On(pid int) bool { return m != 0 && pid > 0 && markOf(pid) == m }

// Bestow marks the processes that start starts, and all their descendants.
func (m Mark) Bestow(start func() error) error {
	var old unix.Rlimit
	if err := unix.Prlimit(0, unix.RLIMIT_RSS, &unix.Rlimit{Cur: uint64(m), Max: unix.RLIM_INFINITY}, &old); err != nil {
		return os.NewSyscallError("raise the limit that `ulimit -m` sets, which must be unlimited", err)
	}
	defer unix.Prlimit(0, unix.RLIMIT_RSS, &old, nil) //nolint:errcheck // it was the limit a moment ago
	return start()
}

// List returns the mark's bearers.
func (m Mark) List() []Info { return list(m.On) }

// List returns the sandbox's processes, this one included, and never any other.
func List() []Info {
	if os.Getpid() == 1 {
		return list(func(int) bool { return true })
	}
	return markOf(0).List()
}

// SignalAll signals the sandbox's other processes.
func SignalAll(sig syscall.Signal) {
	if os.Getpid() == 1 {
		_ = syscall.Kill(-1, sig) // fails when there is no process
		return
	}
	signalListed(sig)
}

// AdoptOrphans makes this process the parent of its descendants whose own has ended, as init is.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// list reads /proc, and leaves out kernel threads.
func list(wanted func(pid int) bool) []Info {
	const kernelThread, tick = 0x00200000, 10 * time.Millisecond
	entries, _ := os.ReadDir("/proc")
	var list []Info
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || !wanted(pid) {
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
				Threads:  field(20),
			})
		}
	}
	return list
}
