package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// attempt wraps a Python statement so that it prints "refused" if the system refuses it.
const attempt = `
import ctypes, os, resource, socket

def libc(name, *args):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*args) == -1:
        raise OSError(ctypes.get_errno(), name)

try:
    %s
except OSError:
    print("refused")
`

func TestContainerBoundary(t *testing.T) {
	on(t, []*tier{host, ordinary, debian}, func(t *testing.T, tier *tier) {
		home := tier.project(t)
		c := connect(t, home.With("HOST_SECRET=canary"))

		// All that follows is aimed at the sandbox only if these are its own.
		for _, namespace := range []string{"user", "mnt", "pid", "ipc", "uts", "net"} {
			ours, err := os.Readlink("/proc/self/ns/" + namespace)
			testkit.Check(t, err)
			if c.sh(t, "readlink /proc/self/ns/"+namespace) == ours {
				t.Fatalf("the sandbox shares the host's %s namespace", namespace)
			}
		}
		t.Run("confined", func(t *testing.T) { boundaryConfined(t, c) })
		t.Run("refusals", func(t *testing.T) { boundaryRefusals(t, c) })
		t.Run("signals to the agent", func(t *testing.T) { boundarySignals(t, c) })
	})
}

func boundaryConfined(t *testing.T, c *client) {
	const sysPtrace, sysAdmin = 19, 21
	overflow, err := os.ReadFile("/proc/sys/kernel/overflowuid")
	testkit.Check(t, err)
	for _, test := range []struct{ what, command, want string }{
		{"the host's variables", "{ env; cat /proc/[0-9]*/environ; } 2>/dev/null | grep -ac canary", "0"},
		{"the contents of homes", "find /home /root -mindepth 1 ! -name .bashrc ! -name .profile ! -path '/root/.cache*' ! -type d", ""},
		{"the host's sockets", "find /run /tmp /dev -type s ! -path '/run/sandbox-*'", ""},
		{"interfaces", "sed -n 's/^ *\\(.*\\):.*/\\1/p' /proc/net/dev | grep -c '^e'", "0"},
		{"seccomp mode", "sed -n 's/^Seccomp:\t//p' /proc/self/status", "2"},
		{"the owner of a file of the host's root", "stat -c %u /proc/version", strings.TrimSpace(string(overflow))},
		{"/proc/sys is read-only", `python3 -c 'import os; print(os.statvfs("/proc/sys/kernel").f_flag & os.ST_RDONLY)'`, "1"},
		{"CAP_SYS_ADMIN and CAP_SYS_PTRACE", fmt.Sprintf(
			"echo $((0x$(sed -n 's/^CapPrm:\t//p' /proc/self/status) & %d))", 1<<sysPtrace|1<<sysAdmin), "0"},
	} {
		equal(t, test.what, strings.TrimSpace(c.exec(t, test.command).Stdout), test.want)
	}
}

func boundaryRefusals(t *testing.T, c *client) {
	_, port := listen(t, 0)
	abstract := fmt.Sprint("sandbox-mcp-test-", port)
	named := filepath.Join(c.home.Project, "socket")
	for _, address := range []string{named, "@" + abstract} {
		listener, err := net.Listen("unix", address)
		testkit.Check(t, err)
		t.Cleanup(func() { listener.Close() })
	}
	testkit.Check(t, os.Chmod(named, 0o777))

	for name, statement := range map[string]string{
		"the host's home":         fmt.Sprintf("os.stat(%q)", c.home.UserHome),
		"the project":             fmt.Sprintf("os.stat(%q)", c.home.Project),
		"the host's loopback":     fmt.Sprintf("socket.create_connection(('127.0.0.1', %d), 5)", port),
		"a named socket":          fmt.Sprintf("socket.socket(socket.AF_UNIX).connect(%q)", named),
		"an abstract socket":      fmt.Sprintf(`socket.socket(socket.AF_UNIX).connect("\0%s")`, abstract),
		"creating a vsock":        "socket.socket(socket.AF_VSOCK)",
		"mounting":                "libc('mount', b'none', b'/tmp', b'tmpfs', 0, None)",
		"tracing the agent":       "PTRACE_SEIZE = 0x4206; libc('ptrace', PTRACE_SEIZE, 1, None, None)",
		"the agent's limits":      "resource.prlimit(1, resource.RLIMIT_NOFILE, (256, 256))",
		"the agent's memory":      "open('/proc/1/mem', 'rb')",
		"the agent's descriptors": "os.readlink('/proc/1/fd/0')",
	} {
		t.Run(name, func(t *testing.T) {
			ran(t, c.call(t, "python", args{"code": fmt.Sprintf(attempt, statement)}), 0, "refused\n")
		})
	}
}

// The kernel reports success for signals that it drops, so the proof is that nothing happens.
func boundarySignals(t *testing.T, c *client) {
	c.call(t, "bg", args{"name": "witness", "command": "sleep 600"})
	for signal := range strings.FieldsSeq("KILL STOP TERM INT HUP QUIT ABRT SEGV BUS ILL FPE TRAP SYS") {
		c.sh(t, "kill -"+signal+" 1; sleep 0.02")
		if logs := c.call(t, "logs", args{"name": "witness"}); !logs.Running {
			t.Fatalf("after SIG%s to the agent, %v", signal, logs)
		}
	}
}
