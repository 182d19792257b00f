// Package watchdog enforces, from inside a sandbox, the limits that the kernel
// does not, ends a fork bomb that the kernel only contains, and says which limit
// a command met. It runs on a timer of its own, off the path of calls. Start from New.
package watchdog

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"sandbox-mcp/internal/notes"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell/proc"
)

// Config is what a Watchdog guards.
type Config struct {
	wire.Limits
	MaxProcesses int
	OwnKernel    bool     // the sandbox is a VM
	Volumes      []string // the folders that count towards Disk
}

// Watchdog guards one sandbox.
type Watchdog struct {
	config    Config
	memory    *memoryGuard
	processes *processGuard
	disk      *diskGuard

	mu      sync.Mutex
	pending []string // notes that no result has carried yet
}

// New starts guarding, and adds to options what commands must be started with.
func New(config Config, options *proc.Options) *Watchdog {
	w := &Watchdog{config: config}
	restrain(config, options)
	w.memory = newMemoryGuard(config, w.report)
	w.processes = newProcessGuard(config, options, w.report)
	w.disk = newDiskGuard(config, w.report)
	if config.Memory > 0 && w.memory.counter == nil {
		go patrol(w.memory.enforce)
	}
	if config.MaxProcesses > 0 {
		go patrol(w.processes.enforce)
	}
	if config.Disk > 0 {
		go patrol(w.disk.enforce)
	}
	return w
}

// The bounds of the pause between two checks of a limit.
const shortestPause, longestPause = 20 * time.Millisecond, 400 * time.Millisecond

// patrol repeats check, after the pause that it asks for or one that keeps its share of a CPU small.
func patrol(check func() (pause time.Duration)) {
	for pause := shortestPause; ; {
		time.Sleep(pause)
		start := time.Now()
		pause = check()
		pause = max(pause, min(10*time.Since(start), longestPause))
	}
}

// timeToFill is how soon a fast program could use up room, as a pause.
func timeToFill(room int64) time.Duration {
	const bytesPerMillisecond = 4 << 20
	return min(max(time.Duration(room/bytesPerMillisecond)*time.Millisecond, shortestPause), longestPause)
}

// reporter takes a note. Guards call it before they kill, so that the victim's result has it.
type reporter func(format string, args ...any)

func (w *Watchdog) report(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.pending, note) {
		w.pending = append(w.pending, note)
	}
}

// Explain adds a note for each limit that was met since the last time, given a
// command's status and how long it took. A quick success costs no system call.
func (w *Watchdog) Explain(ctx context.Context, status int, took time.Duration) {
	const quick = 50 * time.Millisecond
	if status != 0 || took > quick || w.disk.full.Load() {
		w.memory.settle()
		w.processes.settle()
		w.disk.settle(status)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, note := range w.pending {
		notes.Addf(ctx, "%s", note)
	}
	w.pending = nil
}

// Bound makes stats, which describe the host, describe the sandbox's share of it.
func (w *Watchdog) Bound(stats *wire.StatsResult) {
	if limit := w.config.Memory; limit > 0 {
		stats.MemoryUsed = committed(proc.List())
		stats.MemoryTotal, stats.MemoryFree = limit, max(limit-stats.MemoryUsed, 0)
	}
	if limit := w.config.Disk; limit > 0 {
		stats.DiskUsed = w.disk.usage()
		stats.DiskTotal, stats.DiskFree = limit, min(stats.DiskFree, max(limit-stats.DiskUsed, 0))
	}
}

// greatest returns the key with the greatest amount.
func greatest[K comparable](amounts map[K]int64) (key K, amount int64) {
	for k, n := range amounts {
		if n > amount {
			key, amount = k, n
		}
	}
	return key, amount
}

// endCall kills all that one call started. It stops them first, or a fork bomb
// would take the place of each process killed.
func endCall(tag proc.Tag) {
	const rounds = 50
	for round, before := 0, -1; round < rounds; round++ {
		stopped := tag.Signal(syscall.SIGSTOP, 0)
		if stopped == before {
			break
		}
		before = stopped
	}
	tag.Kill()
}

// size writes a limit as the settings do.
func size(bytes int64) string {
	if bytes%(1<<30) == 0 {
		return fmt.Sprintf("%dG", bytes>>30)
	}
	return fmt.Sprintf("%dM", bytes>>20)
}
