//go:build linux

package boot

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"sandbox-mcp/shell/proc"
)

// Detect goes by the agent's argument, which only a container's has.
func Detect() (Machine, error) {
	if len(os.Args) > 1 && os.Args[1] == "container" {
		return &container{}, nil
	}
	return startVM()
}

// IgnoreSignals puts the agent out of reach. The kernel spares init every
// signal that it has no handler for, and Go's runtime handles them all. The
// price is that a memory fault in the agent ends it rather than panics.
func IgnoreSignals() {
	var byDefault [4]uint64 // a zeroed struct sigaction
	for sig := unix.Signal(1); sig <= 64; sig++ {
		if sig != unix.SIGCHLD && sig != unix.SIGURG {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
		}
	}
}

// CalmRuntime lets the Go runtime's monitor, which is the first thread that it
// starts, wake late. Otherwise it wakes every 20 µs during a call, which under
// emulation costs more than the call.
func CalmRuntime() {
	threads, _ := os.ReadDir("/proc/self/task")
	var ids []int
	for _, thread := range threads {
		if id, _ := strconv.Atoi(thread.Name()); id > 1 {
			ids = append(ids, id)
		}
	}
	if len(ids) > 0 {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/timerslack_ns", slices.Min(ids)), []byte("10000000"), 0) // only speed depends on it
	}
}

// hostsMark ends the agent's lines in /etc/hosts.
const hostsMark = " # sandbox-mcp\n"

// SetName sets the host name and makes it resolve, keeping what else /etc/hosts says.
func SetName(name string) error {
	if err := unix.Sethostname([]byte(name)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	own := "127.0.0.1 localhost" + hostsMark + "::1 localhost ip6-localhost ip6-loopback" + hostsMark + "127.0.0.1 " + name + hostsMark
	old, _ := proc.ReadFile("/etc/hosts")
	writeConfig("/etc/hosts", own+string(withoutOwnHosts(old)))
	writeConfig("/etc/hostname", name+"\n")
	return nil
}

func withoutOwnHosts(hosts []byte) (rest []byte) {
	for line := range bytes.Lines(hosts) {
		if !bytes.HasSuffix(line, []byte(hostsMark)) {
			rest = append(rest, line...)
		}
	}
	return rest
}

// writeConfig is best effort, so that a sandbox with a full disk still starts.
func writeConfig(path, content string) {
	const mode = 0o644
	old, _ := proc.ReadFile(path)
	if string(old) == content {
		return
	}
	// A new file and a rename take a VM many times as long as one write.
	if info, err := os.Lstat(path); err == nil && info.Mode() == mode && overwrite(path, content, len(old)) == nil {
		return
	}
	_ = os.Mkdir("/etc", 0o755)
	os.Remove(path + ".new")
	if os.WriteFile(path+".new", []byte(content), mode) == nil {
		_ = os.Rename(path+".new", path)
	}
}

// overwrite refuses content that a crash could leave mixed with the old.
func overwrite(path, content string, oldSize int) error {
	const sector = 512
	if oldSize == 0 || len(content) < oldSize || len(content) > sector {
		return errors.ErrUnsupported
	}
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(content)
	return err
}

func startLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, _ := unix.NewIfreq("lo") // fails only for a long name
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		return fmt.Errorf("start loopback: %w", err)
	}
	// As under Docker, any user may bind a low port and ping.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	_ = os.WriteFile("/proc/sys/net/ipv4/ping_group_range", []byte("0 0"), 0)
	// A host's choice may pace its packets, which on loopback only costs time.
	_ = os.WriteFile("/proc/sys/net/ipv4/tcp_congestion_control", []byte("reno"), 0)
	return nil
}
