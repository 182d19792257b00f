package watchdog

import (
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sandbox-mcp/guestagent/boot"
	"sandbox-mcp/shell/proc"
)

// restrain has commands start on their share of the CPUs, and first in line when memory runs out.
func restrain(config Config, options *proc.Options) {
	if config.OwnKernel {
		return
	}
	if config.SharedProcesses {
		ReserveThreads()
	}
	confine := options.Confine
	options.Confine = func() error {
		narrowed, err := narrowCPUs(config.CPUs)
		if err == nil && narrowed && config.KeepCPUs {
			err = boot.KeepCPUs()
		}
		if err == nil && confine != nil {
			err = confine()
		}
		return err
	}
	options.Starting = shieldAgent()
}

// narrowCPUs moves this thread to count of its CPUs, so that nproc tells builds
// how many they have. Sandboxes spread out by chance.
func narrowCPUs(count int) (narrowed bool, err error) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil || count == 0 || set.Count() <= count {
		return false, nil
	}
	var allowed []int
	for cpu := 0; len(allowed) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	set.Zero()
	first := count * rand.IntN(len(allowed)/count)
	for _, cpu := range allowed[first : first+count] {
		set.Set(cpu)
	}
	return true, unix.SchedSetaffinity(0, &set)
}

// shieldAgent returns a proc.Options.Starting under which a child is born the
// kernel's first choice of victim, and the agent goes back to being its last.
func shieldAgent() func() (started func()) {
	const firstVictim = "1000"
	own, _ := os.ReadFile("/proc/self/oom_score_adj")
	score, err := boot.OOMScore()
	if err != nil {
		return nil // the victim is then the largest process, which the agent seldom is
	}
	var mu sync.Mutex
	restore := func() {
		_, _ = score.Write(own) // a process may always return to the score it was given
		mu.Unlock()
	}
	go patrol(func() time.Duration { // a command can reach the score through one of the agent's threads
		mu.Lock()
		restore()
		return longestPause
	})
	return func() func() {
		mu.Lock()
		_, _ = score.WriteString(firstVictim)
		return restore
	}
}

// ReserveThreads leaves the runtime idle threads, since it dies when it cannot make one.
func ReserveThreads() {
	const spare = 12
	var locked sync.WaitGroup
	locked.Add(spare)
	for range spare {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}

// changeFileSizes changes the soft limit on a file's size in every process where it is from.
func changeFileSizes(from, to int64) {
	for range 2 { // for the children of those not yet changed
		for _, p := range proc.List() {
			var limit unix.Rlimit
			if unix.Prlimit(p.PID, unix.RLIMIT_FSIZE, nil, &limit) == nil && limit.Cur == uint64(from) {
				limit.Cur = min(uint64(to), limit.Max)
				_ = unix.Prlimit(p.PID, unix.RLIMIT_FSIZE, &limit, nil) // it may have ended
			}
		}
	}
}
