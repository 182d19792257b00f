package watchdog

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/shell/proc"
)

// diskGuard bounds volumes that are folders on a larger file system. It adds up
// their files when that file system has lost enough space for them to be over
// the limit, and now and then while the sandbox is busy. While they are over it,
// no file may grow past fullFileSize, and a command that fills them further is killed.
type diskGuard struct {
	limit   int64
	volumes []string
	report  reporter
	full    atomic.Bool

	busy         chan struct{} // a lock on the rest, which a call does not wait long for
	used         int64         // at the last measure
	tolerated    int64         // the use above which a command is killed
	written      map[int]int64 // by each process, at the last measure near the limit
	free         int64         // on the file system, at the last look
	lost, gained int64         // by the file system since the last measure
	restUntil    time.Time
	trustUntil   time.Time     // until then the free space alone says when to measure
	cpu          time.Duration // that the sandbox had used at the last measure
}

const (
	fullFileSize = 1 << 20 // enough for the shell to work, so that files can be deleted
	overshoot    = 16 << 20
	leastTrust   = 5 * time.Second
)

func newDiskGuard(config Config, report reporter) *diskGuard {
	g := &diskGuard{limit: config.Disk, volumes: config.Volumes, report: report, busy: make(chan struct{}, 1)}
	if g.limit > 0 {
		g.lost = g.limit // so that the first look measures
		setOwnFileSize(g.limit)
	}
	return g
}

// look notes how the file system's free space has moved, and reports whether the volumes may have crossed the limit.
func (g *diskGuard) look() bool {
	var fs unix.Statfs_t
	if unix.Statfs(g.volumes[0], &fs) != nil {
		return true
	}
	free := int64(fs.Bfree) * int64(fs.Bsize) //nolint:unconvert // the type differs on macOS
	g.lost, g.gained, g.free = g.lost+max(g.free-free, 0), g.gained+max(free-g.free, 0), free
	if g.full.Load() {
		return g.lost > overshoot || g.gained > g.used-g.limit
	}
	return g.used+g.lost >= g.limit
}

// mayBeHidden reports whether the volumes may have grown unseen, as they do when other programs free space meanwhile.
func (g *diskGuard) mayBeHidden() bool {
	const idle = 50 * time.Millisecond
	if g.lost+g.gained == 0 || time.Now().Before(g.trustUntil) {
		return false
	}
	g.trustUntil = time.Now().Add(leastTrust)
	return (cpuUsed(proc.List()) - g.cpu).Abs() > idle
}

func cpuUsed(list []proc.Info) (total time.Duration) {
	for _, p := range list {
		total += p.CPU
	}
	return total
}

func (g *diskGuard) measure() {
	start, list := time.Now(), proc.List()
	g.used, g.lost, g.gained = allocated(g.volumes, list), 0, 0
	took := time.Since(start)
	g.restUntil, g.trustUntil = time.Now().Add(4*took), time.Now().Add(max(200*took, leastTrust))
	g.cpu = cpuUsed(proc.List()) // afresh, since the measure itself is no sign of work
	full := g.used >= g.limit
	switch was := g.full.Swap(full); {
	case full && !was:
		g.reportFull()
		g.tolerated, g.written = g.used+overshoot, bytesWritten(list)
		fallthrough
	case full:
		changeFileSizes(g.limit, fullFileSize)
	case was:
		changeFileSizes(fullFileSize, g.limit)
	}
}

func (g *diskGuard) reportFull() {
	g.report("The sandbox's disk is full (disk = %s), so writes fail or their command is killed. "+
		"Delete something, `reset` to drop what was installed, or have a person raise the setting.", size(g.limit))
}

func (g *diskGuard) enforce() time.Duration {
	g.busy <- struct{}{}
	defer func() { <-g.busy }()
	if (g.look() || g.mayBeHidden()) && time.Now().After(g.restUntil) {
		if g.measure(); g.full.Load() && g.used > g.tolerated {
			g.endWriter()
		}
	}
	return timeToFill(g.limit - g.used - g.lost)
}

// endWriter ends the call that has written the most lately, or all if the kernel does not say which.
func (g *diskGuard) endWriter() {
	list := proc.List()
	written, byCall := bytesWritten(list), map[proc.Tag]int64{}
	for _, p := range list {
		if tag, ok := p.Tag(); ok {
			byCall[tag] += written[p.PID] - g.written[p.PID]
		}
	}
	g.reportFull()
	const telling = overshoot / 4
	if tag, amount := greatest(byCall); amount > telling {
		endCall(tag)
	} else if self := os.Getpid(); written[self]-g.written[self] <= telling {
		for tag := range byCall {
			endCall(tag)
		}
	}
	g.tolerated, g.written = g.used+overshoot, written
}

// bytesWritten is by process. It includes reaped children's, except for the agent, which reaps every orphan.
func bytesWritten(list []proc.Info) map[int]int64 {
	written := map[int]int64{}
	for _, p := range list {
		files := []string{fmt.Sprintf("/proc/%d/io", p.PID)}
		if p.PID == os.Getpid() {
			files, _ = filepath.Glob("/proc/self/task/*/io")
		}
		for _, file := range files {
			table, _ := os.ReadFile(file) // not every kernel keeps it
			written[p.PID] += boot.Counter(table, "write_bytes:")
		}
	}
	return written
}

// settle brings the state up to date at the end of a call, which may have filled the disk or made room.
func (g *diskGuard) settle(status int) {
	const patience = 200 * time.Millisecond
	if g.limit == 0 {
		return
	}
	fileTooLarge := status == 128+int(syscall.SIGXFSZ)
	select {
	case g.busy <- struct{}{}:
		mayHaveCrossed := g.look() && (g.full.Load() && g.gained > 0 || time.Until(g.restUntil) < patience)
		if mayHaveCrossed || fileTooLarge && !g.full.Load() { // whatever the free space says
			g.measure()
		}
		<-g.busy
	case <-time.After(patience):
	}
	if g.full.Load() {
		g.reportFull()
	} else if fileTooLarge {
		g.report("A file grew past the limit on its size, which is the sandbox's whole disk (disk = %s) unless ulimit lowered it.", size(g.limit))
	}
}

// usage measures the volumes, unless that takes long and was done a moment ago.
func (g *diskGuard) usage() int64 {
	g.busy <- struct{}{}
	defer func() { <-g.busy }()
	if g.look(); time.Until(g.restUntil) < shortestPause {
		g.measure()
	}
	return g.used
}

// setOwnFileSize bounds each file of the agent and of all that it starts, for good.
func setOwnFileSize(limit int64) {
	_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(limit), Max: uint64(limit)}) // fails where the host's is lower
}
