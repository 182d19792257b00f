//go:build linux

package boot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

// pipedArgument says that a container's link is two pipes: its stream, and one in place of its lock.
const pipedArgument = "piped"

// HostEngine is the first process of an engine's container. It starts the agent
// in the namespaces of a container of our own, so that neither the agent nor a
// command has any power over the engine's host, gives up its own, and waits.
func HostEngine(memory string) error {
	users, err := spareIDs("/proc/self/uid_map")
	if err != nil {
		return err
	}
	groups, err := spareIDs("/proc/self/gid_map")
	if err != nil {
		return err
	}
	for _, volume := range []string{wire.EngineSystem, wire.EngineData} {
		if err := os.Chown(volume, users[0].HostID, groups[0].HostID); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	counter := oomCounter(memory)
	if counter == nil {
		counter = nothing
	}
	agent := &exec.Cmd{
		Path: os.Args[0], Args: []string{"sandbox-agent", "container", pipedArgument}, Env: []string{}, Dir: "/",
		Stdout: os.Stderr, Stderr: os.Stderr, ExtraFiles: []*os.File{os.Stdin, os.Stdout, nothing, counter},
		SysProcAttr: proc.Namespaces(users, groups),
	}
	if err := startUnmasked(agent); err != nil {
		return err
	}
	header, none := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0); errno != 0 {
		return fmt.Errorf("drop capabilities: %w", errno)
	}
	return agent.Wait()
}

// startUnmasked lets the agent mount a /proc and a /sys of its own, which the
// kernel refuses unless it has inherited whole ones. Engines hide parts of theirs.
func startUnmasked(agent *exec.Cmd) error {
	if err := unix.Mount("proc", "/proc", "proc", noDevices|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc (the engine must grant CAP_SYS_ADMIN, and its security modules allow mounts): %w", err)
	}
	defer unix.Unmount("/proc", unix.MNT_DETACH) //nolint:errcheck // only this process still sees it
	const elsewhere = "/dev/shm"                 // a file system cannot be mounted on itself
	if unix.Mount("sysfs", elsewhere, "sysfs", readOnly, "") == nil {
		defer unix.Unmount(elsewhere, unix.MNT_DETACH) //nolint:errcheck // likewise
	}
	if err := agent.Start(); err != nil {
		return fmt.Errorf("make namespaces (the engine's host must allow user namespaces): %w", err)
	}
	return nil
}

// spareIDs picks the sandbox's ids, given this process's table of them. Under a
// rootless or remapping engine all are unprivileged already, and stay as they are.
func spareIDs(table string) (ids []syscall.SysProcIDMap, _ error) {
	text, err := os.ReadFile(table)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		var inside, outside, count int
		if _, err := fmt.Sscan(line, &inside, &outside, &count); err != nil {
			return nil, fmt.Errorf("read %s: %w", table, err)
		}
		if inside <= proc.FirstID && inside+count >= proc.FirstID+proc.IDCount {
			return []syscall.SysProcIDMap{{HostID: proc.FirstID, Size: proc.IDCount}}, nil
		}
		ids = append(ids, syscall.SysProcIDMap{ContainerID: inside, HostID: inside, Size: count})
	}
	if len(ids) == 0 || ids[0].ContainerID != 0 || len(ids) == 1 && ids[0].Size == 1 {
		return nil, errors.New("the engine maps only one user id; give its user a range in /etc/subuid and /etc/subgid")
	}
	return ids, nil
}

// oomCounter opens the count of kills for memory in this process's cgroup, if that has the given limit.
func oomCounter(memory string) *os.File {
	for limit, counter := range map[string]string{"memory.max": "memory.events", "memory/memory.limit_in_bytes": "memory/memory.oom_control"} {
		if text, _ := os.ReadFile("/sys/fs/cgroup/" + limit); strings.TrimSpace(string(text)) == memory {
			f, _ := os.Open("/sys/fs/cgroup/" + counter) // without it the agent watches memory itself
			return f
		}
	}
	return nil
}
