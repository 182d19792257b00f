package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"sandbox-mcp/internal/testkit"
)

// limitsSettings makes a sandbox so small that its limits are quick to reach.
// Every test here asks for a bounded amount, which a host can spare if a limit fails.
var limitsSettings = []string{"SANDBOX_MCP_CPUS=1", "SANDBOX_MCP_MEMORY=128M", "SANDBOX_MCP_DISK=256M", "SANDBOX_MCP_MAX_PROCESSES=40"}

// limitsProbe asks for a few processes too many, and ends them.
const limitsProbe = `setsid -w sh -c 'trap "kill 0" EXIT; for i in $(seq 60); do sleep 60 & done' 2>&1; true`

// limitsOfTheKernel is how many of limitsSteps come before those of the disk.
const limitsOfTheKernel = 3

var limitsSteps = steps{
	{"cpus", func(t *testing.T, c *client) {
		equal(t, "nproc", c.sh(t, "nproc"), "1")
	}},
	{"memory", func(t *testing.T, c *client) {
		c.call(t, "bg", args{"name": "bystander", "command": "sleep 600"})
		// tail holds a line in memory, here until sleep ends.
		r := c.call(t, "exec", args{"command": "{ head -c 300M /dev/zero; sleep $((30 * !$?)); } | tail -n 1 >/dev/null"})
		equal(t, "exit code", r.Exit(), 137)
		noted(t, r, "ran out of memory", "`create`")
		equal(t, "the bystander runs", c.call(t, "logs", args{"name": "bystander"}).Running, true)
		c.call(t, "kill", args{"name": "bystander"})
		equal(t, "notes of the next call", len(c.exec(t, "false").Notes), 0)
	}},
	{"processes", func(t *testing.T, c *client) {
		c.call(t, "bg", args{"name": "witness", "command": "sleep 600"})
		r := c.fails(t, "for i in $(seq 200); do sleep 500 & done; wait")
		noted(t, r, "max_processes = 40")
		c.await(t, `[ "$(cat /proc/[0-9]*/cmdline | tr '\0' ' ' | grep -c 'sleep 50[0]')" = 0 ]`)
		equal(t, "the witness runs", c.call(t, "logs", args{"name": "witness"}).Running, true)
		c.call(t, "kill", args{"name": "witness"})
	}},
	{"disk, one file", func(t *testing.T, c *client) {
		noted(t, c.fails(t, "fallocate -l 200M big && head -c 100M /dev/zero >>big"), "disk is full")
		c.refuses(t, "write_file", args{"path": "more", "content": strings.Repeat("x", 2<<20)}, "disk is full")
		c.sh(t, "rm big")
		c.await(t, "head -c 8M /dev/zero >again && rm again")
	}},
	{"disk, many files", func(t *testing.T, c *client) {
		r := c.fails(t, "mkdir many; fallocate -l 200M many/most; for i in $(seq 800); do head -c 500K /dev/zero >many/$i || exit; sleep 0.00$((i / 200))$((i / 200)); done; sleep 30")
		noted(t, r, "disk is full")
		c.sh(t, "rm -r many")
		c.await(t, "head -c 8M /dev/zero >again && rm again")
	}},
}

func limitsRun(t *testing.T, c *client) {
	for _, step := range limitsSteps {
		t.Run(step.name, func(t *testing.T) { step.test(t, c) })
	}
}

// TestLimits covers cgroups where the tests are root, and the watchdog as an ordinary user.
func TestLimits(t *testing.T) {
	on(t, []*tier{host, ordinary}, func(t *testing.T, tier *tier) {
		c := connect(t, tier.project(t).With(limitsSettings...))
		status := c.call(t, "status", nil).Text
		matches(t, status, `Limits: cpus by (cgroup|affinity), memory by (cgroup|watchdog), disk by watchdog, max_processes by (cgroup|rlimit)\.`)
		limitsRun(t, c)
		t.Run("the kernel refuses a process", func(t *testing.T) {
			matches(t, c.sh(t, limitsProbe), "fork")
		})
		t.Run("stats", func(t *testing.T) {
			matches(t, c.call(t, "stats", nil).Text, `Memory: \S+ of 128M`, `2[45]\d(\.\d+)?M free`)
		})
		t.Run("deleted files count", func(t *testing.T) {
			noted(t, c.fails(t, `(exec 3>a 4>b; fallocate -l 200M a; rm a b; head -c 60M /dev/zero >&4 || exit
				for i in $(seq 200); do head -c 1 /dev/zero >&4 || exit; sleep 0.1; done)`), "disk is full", "disk = 256M")
		})
		t.Run("the agent is the last victim", func(t *testing.T) {
			equal(t, "a command's score", c.sh(t, "cat /proc/self/oom_score_adj"), "1000")
			before := c.sh(t, "cat /proc/1/oom_score_adj")
			c.fails(t, "echo 1000 >/proc/1/oom_score_adj")
			c.exec(t, "for thread in $(ls /proc/1/task); do echo 1000 >/proc/$thread/oom_score_adj; done")
			c.await(t, "[ $(cat /proc/1/oom_score_adj) = "+before+" ]")
		})
		if strings.Contains(status, "cpus by affinity") {
			t.Run("affinity cannot be widened", func(t *testing.T) {
				equal(t, "nproc", c.sh(t, fmt.Sprintf("taskset -c 0-%d nproc", runtime.NumCPU()-1)), "1")
			})
		}
	})
}

// limitsCgroups returns the cgroups that a keeper has made.
func limitsCgroups(t *testing.T, keeper testkit.Process) (dirs []string) {
	t.Helper()
	memberships, err := os.ReadFile("/proc/self/cgroup")
	testkit.Check(t, err)
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		found, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup", fields[1], fields[2], "sandbox-mcp-"+strconv.Itoa(keeper.PID)+"-*"))
		dirs = append(dirs, found...)
	}
	return dirs
}

func TestLimitsLeaveNoCgroup(t *testing.T) {
	c := connect(t, host.project(t))
	if !strings.Contains(c.call(t, "status", nil).Text, "memory by cgroup") {
		t.Skip("this user may not make cgroups here; TestSlowCgroupV2 covers them in a VM")
	}
	for name, end := range map[string]func(*testing.T, testkit.Process, testkit.Process){
		"stopped": func(t *testing.T, _, _ testkit.Process) { c.cli(t, "stop", "--all") },
		"killed":  func(_ *testing.T, keeper, _ testkit.Process) { keeper.Kill() },
		"killed with its janitor": func(t *testing.T, keeper, janitor testkit.Process) {
			tree := keeper.Tree()
			janitor.Kill()
			keeper.Kill()
			testkit.Check(t, testkit.AwaitEnd(tree))
			c.sh(t, "true") // the next start sweeps
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.sh(t, "sleep 600 &")
			keeper := c.keeper(t)
			var janitor testkit.Process
			eventually(t, "the janitor", func() bool {
				for _, p := range keeper.Tree() {
					if strings.Contains(strings.Join(p.Args, " "), "sandbox-mcp-janitor") {
						janitor = p
					}
				}
				return janitor.PID != 0
			})
			if len(limitsCgroups(t, keeper)) == 0 {
				t.Fatal("the keeper has no cgroup below the test's")
			}
			end(t, keeper, janitor)
			eventually(t, "the cgroups to go", func() bool { return len(limitsCgroups(t, keeper)) == 0 })
		})
	}
}
