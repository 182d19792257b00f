package testkit

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Process is a process of the host, as Linux's /proc showed it.
type Process struct {
	PID, Parent int
	Args        []string

	started string // tells it from a later process with the same PID
}

func processes() []Process {
	var all []Process
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProcess(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all
}

// readProcess reports false for a process that has ended, reaped or not.
func readProcess(pid int) (Process, bool) {
	const state, parent, threads, started = 0, 1, 17, 19 // positions after the name in /proc/PID/stat
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started || fields[state] == "Z" && fields[threads] == "1" {
		return Process{}, false
	}
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	p := Process{PID: pid, Args: strings.Split(strings.TrimSuffix(string(args), "\x00"), "\x00"), started: fields[started]}
	p.Parent, _ = strconv.Atoi(fields[parent])
	return p, true
}

// Alive reports whether p still runs.
func (p Process) Alive() bool {
	now, ok := readProcess(p.PID)
	return ok && now.started == p.started
}

// Kill sends SIGKILL to p if it still runs.
func (p Process) Kill() {
	if p.Alive() {
		_ = syscall.Kill(p.PID, syscall.SIGKILL) // it may just have ended
	}
}

// Tree returns p and then all its descendants.
func (p Process) Tree() []Process {
	all, tree := processes(), []Process{p}
	for i := 0; i < len(tree); i++ {
		for _, other := range all {
			if other.Parent == tree[i].PID {
				tree = append(tree, other)
			}
		}
	}
	return tree
}

// PSS returns p's proportional share of memory, in bytes.
func (p Process) PSS() (int64, error) {
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.PID))
	if err != nil {
		return 0, err
	}
	var kB int64
	_, value, _ := strings.Cut(string(rollup), "\nPss:")
	_, err = fmt.Sscan(value, &kB)
	return kB << 10, err
}

// AwaitEnd waits until none of the processes runs.
func AwaitEnd(list []Process) error {
	return Poll(func() error {
		if i := slices.IndexFunc(list, Process.Alive); i >= 0 {
			return fmt.Errorf("process %d %q still runs", list[i].PID, list[i].Args)
		}
		return nil
	})
}
