package watchdog

import (
	"fmt"
	"math"
	"os"
	"sync"
	"syscall"
	"time"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/shell/proc"
)

// processGuard ends the call that keeps a sandbox at its limit of processes.
// The kernel only refuses further ones, the next call's among them.
type processGuard struct {
	limit  int64
	report reporter
	exempt int64 // how many of the agent's threads the limit leaves out

	mu        sync.Mutex
	count     int64 // at the last census
	lastPID   int64 // likewise
	checked   time.Time
	fullSince time.Time
}

func newProcessGuard(config Config, options *proc.Options, report reporter) *processGuard {
	g := &processGuard{limit: int64(config.MaxProcesses), report: report, exempt: math.MaxInt64, checked: time.Now()}
	if options.MaxProcesses > 0 && isInit() { // the rlimit counts them too, and cannot follow their number
		status, _ := os.ReadFile("/proc/self/status")
		g.exempt = boot.Counter(status, "Threads:")
		options.MaxProcesses += int(g.exempt)
	}
	if all := readLoad().threads; g.limit > 0 && all > 0 && !isInit() {
		// Here the rlimit counts all the user's, so it can only hold a fork bomb until the next look.
		const othersMayAdd = 1024
		options.MaxProcesses = int(all + g.limit + othersMayAdd)
	}
	return g
}

// margin allows for a census that miscounts processes as they come and go.
func (g *processGuard) margin() int64 { return max(g.limit/20, 3) }

func (g *processGuard) nearLimit(count int64) bool { return count >= g.limit-g.margin() }

// mayBeFull says, without a census, whether enough processes have started since the last one.
func (g *processGuard) mayBeFull(now load) bool {
	return now.lastPID == 0 || now.lastPID < g.lastPID || g.nearLimit(g.count+now.lastPID-g.lastPID)
}

// census counts the threads, and reports whether they are at the limit.
func (g *processGuard) census(now load) (list []proc.Info, full bool) {
	list, g.count, g.lastPID = proc.List(), 0, now.lastPID
	agent := os.Getpid()
	for _, p := range list {
		if p.PID == agent {
			g.count += max(p.Threads-g.exempt, 0)
		} else {
			g.count += max(p.Threads, 1)
		}
	}
	if full = g.nearLimit(g.count); !full {
		g.fullSince = time.Time{}
	} else if g.fullSince.IsZero() {
		g.fullSince = time.Now()
	}
	return list, full
}

// enforce gives a burst a moment to pass, unless it is beyond the limit or starves the agent.
func (g *processGuard) enforce() time.Duration {
	const grace, crowd = time.Second, 100
	g.mu.Lock()
	defer g.mu.Unlock()
	late := time.Since(g.checked) > 2*longestPause
	defer func() { g.checked = time.Now() }()
	now := readLoad()
	if !g.mayBeFull(now) {
		return longestPause
	}
	starved := late && now.runnable > crowd && isInit()
	if starved { // a census would take minutes
		proc.SignalAll(syscall.SIGSTOP)
		defer proc.SignalAll(syscall.SIGCONT)
	}
	list, full := g.census(now)
	if full && (starved || g.count > g.limit+g.margin() || time.Since(g.fullSince) > grace) {
		g.endLargestCall(list)
	}
	return longestPause
}

// settle makes room for the next call, if the one that has just ended left none.
func (g *processGuard) settle() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now := readLoad(); g.limit > 0 && g.mayBeFull(now) {
		wasFull := !g.fullSince.IsZero()
		if list, full := g.census(now); full {
			g.endLargestCall(list)
		} else if wasFull {
			g.reportLimit("")
		}
	}
}

func (g *processGuard) reportLimit(outcome string) {
	g.report("The sandbox reached its limit of processes and threads (max_processes = %d)%s. "+
		"Run fewer at once, or have a person raise the setting.", g.limit, outcome)
}

func (g *processGuard) endLargestCall(list []proc.Info) {
	threads := map[proc.Tag]int64{}
	for _, p := range list {
		if tag, ok := p.Tag(); ok {
			threads[tag] += max(p.Threads, 1)
		}
	}
	if tag, count := greatest(threads); count > 0 {
		g.reportLimit(", and the command that had the most was killed")
		endCall(tag)
	}
	g.fullSince = time.Time{}
}

// load is part of /proc/loadavg. It is zero where there is no such file.
type load struct {
	runnable, threads int64 // on the whole host
	lastPID           int64 // in this PID namespace
}

func readLoad() (l load) {
	var average string
	text, _ := os.ReadFile("/proc/loadavg")
	_, _ = fmt.Sscanf(string(text), "%s %s %s %d/%d %d", &average, &average, &average, &l.runnable, &l.threads, &l.lastPID)
	return l
}
