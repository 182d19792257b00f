package limit

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sandbox-mcp/vm"
)

// controller is the kernel's name for what a cgroup bounds.
type controller string

const (
	cpu    controller = "cpu"
	memory controller = "memory"
	pids   controller = "pids"
)

// home is a cgroup that this process is in, and may make others below.
type home struct {
	dir         string
	unified     bool // cgroup v2
	controllers []controller
}

// ownLeaf is where the servers and keepers of a v2 cgroup move, because one
// that has processes cannot hand out memory.
const ownLeaf = "sandbox-mcp"

var homes = sync.OnceValue(func() []home {
	memberships, _ := os.ReadFile("/proc/self/cgroup") // without either there is no home
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	var usable []home
	for _, h := range locate(string(memberships), string(mounts)) {
		if h.unified {
			h = h.delegated()
		}
		if len(h.controllers) > 0 && unix.Access(h.dir, unix.W_OK) == nil {
			usable = append(usable, h)
		}
	}
	return usable
})

// AgentMeans says how the agent enforces each limit by itself.
func AgentMeans() vm.Limits {
	return vm.Limits{CPUs: vm.ByAffinity, Memory: vm.ByWatchdog, Disk: vm.ByWatchdog, Processes: vm.ByWatchdog}
}

// Means says how StartProcess enforces each limit on this host.
func Means() vm.Limits {
	limits := AgentMeans()
	of := map[controller]*vm.Means{cpu: &limits.CPUs, memory: &limits.Memory, pids: &limits.Processes}
	for _, h := range homes() {
		for _, c := range h.controllers {
			*of[c] = vm.ByCgroup
		}
	}
	return limits
}

// wanted picks the controllers that limits need.
func wanted(names []string) (found []controller) {
	for _, c := range []controller{cpu, memory, pids} {
		if slices.Contains(names, string(c)) {
			found = append(found, c)
		}
	}
	return found
}

// locate finds the folders of a process's cgroups, given its files cgroup and mountinfo in /proc.
func locate(memberships, mounts string) (found []home) {
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		h := home{unified: fields[1] == "", controllers: wanted(strings.Split(fields[1], ","))}
		if !h.unified && len(h.controllers) == 0 {
			continue
		}
		if h.dir = h.mountedAt(fields[2], mounts); h.dir != "" {
			found = append(found, h)
		}
	}
	return found
}

// mountedAt returns the folder that shows the cgroup path of h's hierarchy, or "".
func (h home) mountedAt(path, mounts string) string {
	const root, point, kind, options = 3, 4, 0, 2 // fields, before and after the dash
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) <= point || len(source) <= options {
			continue
		}
		matches := source[kind] == "cgroup2"
		if !h.unified {
			matches = source[kind] == "cgroup" && slices.Contains(strings.Split(source[options], ","), string(h.controllers[0]))
		}
		// A path with ".." is outside this process's cgroup namespace.
		below, inside := strings.CutPrefix(path+"/", strings.TrimSuffix(mount[root], "/")+"/")
		if matches && inside && !strings.Contains(path, "/..") {
			return filepath.Join(mount[point], below)
		}
	}
	return ""
}

// delegated returns a v2 home with the controllers that its children get. It
// turns them on only in a cgroup that this process has to itself.
func (h home) delegated() home {
	if filepath.Base(h.dir) == ownLeaf {
		h.dir = filepath.Dir(h.dir)
	} else if offered := wanted(words(h.dir, "cgroup.controllers")); len(offered) > 0 && h.vacate() {
		for _, c := range offered {
			_ = write(h.dir, "cgroup.subtree_control", "+"+string(c)) // what took effect is read below
		}
	}
	h.controllers = wanted(words(h.dir, "cgroup.subtree_control"))
	return h
}

// vacate moves this process to ownLeaf if it is alone in h.
func (h home) vacate() bool {
	self, leaf := strconv.Itoa(os.Getpid()), filepath.Join(h.dir, ownLeaf)
	if !slices.Equal(words(h.dir, "cgroup.procs"), []string{self}) || os.Mkdir(leaf, 0o755) != nil {
		return false
	}
	if write(leaf, "cgroup.procs", self) != nil {
		os.Remove(leaf)
		return false
	}
	return true
}

func words(dir, file string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, file)) // what cannot be read offers nothing
	return strings.Fields(string(text))
}

func write(dir, file, value string) error {
	fd, err := unix.Open(filepath.Join(dir, file), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(value))
	return err
}
