//go:build linux

package broker

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Landlock hides /proc/PID and /dev/shm, which the host's processes share. The
// broker gives the sandbox its own part of each, and passes every other path on.

func (b *Broker) open(c *call) {
	name, _ := c.path(1) // the kernel reports what is wrong with it
	flags := c.int(2)
	if file, ok := b.sharedMemory(name); ok && c.confirm() == nil {
		fd, err := unix.Open(file, flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_EXCL|unix.O_TRUNC)|unix.O_CLOEXEC, 0o600)
		c.give(fd, err, flags)
	} else if fd := b.openProcessFile(c, name); fd >= 0 {
		c.give(fd, nil, flags)
	} else {
		c.proceed()
	}
}

// processFiles tell about one process, and no more to the broker than they would to the process.
var processFiles = []string{
	"stat", "statm", "status", "cmdline", "comm", "environ", "auxv", "io", "limits", "maps", "smaps", "smaps_rollup",
	"cgroup", "cpuset", "mounts", "mountinfo", "oom_score", "oom_score_adj", "children",
}

// openProcessFile returns -1 unless the call reads such a file of one of the sandbox's processes.
func (b *Broker) openProcessFile(c *call, name string) int {
	if name == "/proc/mounts" {
		name = "/proc/self/mounts"
	}
	name, inProc := strings.CutPrefix(name, "/proc/")
	if !inProc || c.int(2)&unix.O_ACCMODE != unix.O_RDONLY {
		return -1
	}
	owner, file, _ := strings.Cut(name, "/")
	if inTask, _ := path.Match("task/[0-9]*/*", file); !slices.Contains(processFiles, path.Base(file)) || !inTask && strings.Contains(file, "/") {
		return -1
	}
	pid, _ := strconv.Atoi(owner)
	switch owner {
	case "self":
		pid = c.process()
	case "thread-self":
		pid = int(c.thread)
	}
	if !b.Mark.On(pid) {
		return -1
	}
	dir, err := unix.Open("/proc/"+strconv.Itoa(pid), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1
	}
	defer unix.Close(dir)
	if !b.Mark.On(pid) { // again, now that the id cannot pass on unnoticed
		return -1
	}
	fd, err := unix.Openat2(dir, file, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return -1
	}
	return fd
}

// sharedMemory returns the file that stands in for one directly in /dev/shm.
func (b *Broker) sharedMemory(name string) (file string, ok bool) {
	name, ok = strings.CutPrefix(name, "/dev/shm/")
	if !ok || name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return "", false
	}
	return b.SharedMemory + "/" + name, true
}

func (b *Broker) sharedMemoryAt(c *call, n int) (file string, ok bool) {
	name, _ := c.path(n) // the kernel reports what is wrong with it
	file, ok = b.sharedMemory(name)
	return file, ok && c.confirm() == nil
}

// link is how a named semaphore gets its name.
func (b *Broker) link(c *call) {
	if old, ok := b.sharedMemoryAt(c, 1); ok {
		if name, ok := b.sharedMemoryAt(c, 3); ok {
			c.finish(0, unix.Link(old, name))
			return
		}
	}
	c.proceed()
}

func (b *Broker) unlink(c *call) {
	if file, ok := b.sharedMemoryAt(c, 1); ok {
		c.finish(0, unix.Unlink(file))
	} else {
		c.proceed()
	}
}
