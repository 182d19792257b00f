//go:build slow && linux

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/testkit"
)

func TestSlowFilesInAVM(t *testing.T) {
	steps{transferSteps[0], applySteps[0], syncSteps[4], syncSteps[7], syncSteps[8]}.run(t, vm)
}

func TestSlowSyncOfManyFilesWithFewDescriptors(t *testing.T) {
	const count, folders = 50_000, 500
	c := connect(t, host.project(t))
	c.sh(t, "true")
	keeper := c.keeper(t)
	testkit.Check(t, unix.Prlimit(keeper.PID, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 256, Max: 256}, nil))
	write := func(files int, text string) {
		for i := range files {
			if i < folders {
				testkit.Check(t, os.MkdirAll(c.hostFile(strconv.Itoa(i)), 0o755))
			}
			testkit.Check(t, os.WriteFile(c.hostFile(fmt.Sprintf("%d/%d", i%folders, i)), []byte(text), 0o644))
		}
	}
	write(count, "")
	equal(t, "files", c.call(t, "sync_start", args{"local_dir": "."}).Files, count)

	// A stopped keeper reads no events, so the kernel's queue overflows, and the last edits are not in it.
	limit, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	testkit.Check(t, err)
	queue, _ := strconv.Atoi(strings.TrimSpace(string(limit)))
	testkit.Check(t, syscall.Kill(keeper.PID, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(keeper.PID, syscall.SIGCONT) }()
	for range queue/folders + 1 {
		write(folders, "x")
	}
	c.onHost(t, "rm -r 7; mkdir late; echo 1 >late/f")
	testkit.Check(t, syscall.Kill(keeper.PID, syscall.SIGCONT))
	digest := func(dir string) string { return "(" + transferListing(dir, false) + ") | cksum" }
	equal(t, "the guest's tree", c.sh(t, digest(".")), c.onHost(t, digest(".")))
	c.onHost(t, "echo 2 >late/f")
	equal(t, "a save in a folder made during the overflow", c.sh(t, "cat late/f"), "2")
}
