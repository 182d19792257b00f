package guestagent

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"sandbox-mcp/internal/clip"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
	"sandbox-mcp/shell/proc"
)

const (
	logSize = 1 << 20 // of a job's output, the newest this many bytes are kept
	maxJobs = 128     // beyond it, the oldest that has ended is forgotten
)

var errTooManyJobs = fmt.Errorf("%d jobs are running, which is the limit; `kill` one first", maxJobs)

// jobRecord is what is kept of a job when its machine stops.
type jobRecord struct {
	Request  wire.JobRequest
	PID      int
	Started  time.Time
	Running  bool
	ExitCode *int
}

// job is a command in the background.
type job struct {
	tag    proc.Tag
	stdin  *os.File    // nil if it takes no input
	output *shell.Pipe // set with stdin
	done   chan struct{}

	mu sync.Mutex
	jobRecord
	log     clip.Ring
	changed chan struct{} // if set, closed at the next output
}

func newJob(req wire.JobRequest) *job {
	return &job{
		jobRecord: jobRecord{Request: req, Started: time.Now(), Running: true},
		log:       clip.Ring{Size: logSize}, done: make(chan struct{}),
	}
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.changed != nil {
		close(j.changed)
		j.changed = nil
	}
	return j.log.Write(p)
}

// since returns what is kept of the output from offset on, the offset of its
// end, and a channel that is closed when there is more.
func (j *job) since(offset int64) (output []byte, end int64, more <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.changed == nil {
		j.changed = make(chan struct{})
	}
	kept := j.log.Bytes()
	wanted := min(int64(len(kept)), max(0, j.log.Total-offset))
	return slices.Clone(kept[int64(len(kept))-wanted:]), j.log.Total, j.changed
}

func (j *job) result() wire.JobResult {
	j.mu.Lock()
	defer j.mu.Unlock()
	return wire.JobResult{Name: j.Request.Name, PID: j.PID, Running: j.Running, ExitCode: j.ExitCode}
}

// jobTable is the jobs by name.
type jobTable struct {
	mu     sync.Mutex
	byName map[string]*job
	serial int
	frozen bool // the machine is stopping, and the records are final
}

// add names j if need be. It takes the place of a job of that name that has ended.
func (t *jobTable) add(j *job) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName == nil {
		t.byName = map[string]*job{}
	}
	for j.Request.Name == "" {
		t.serial++
		if name := fmt.Sprintf("job-%d", t.serial); t.byName[name] == nil {
			j.Request.Name = name
		}
	}
	name := j.Request.Name
	if old := t.byName[name]; old != nil && old.result().Running {
		return fmt.Errorf("job %q is already running; `kill` it, or choose another name", name)
	} else if old == nil && len(t.byName) >= maxJobs && !t.forgetOldest() {
		return errTooManyJobs
	}
	t.byName[name] = j
	return nil
}

func (t *jobTable) forgetOldest() bool {
	var oldest *job
	for _, j := range t.byName {
		if !j.result().Running && (oldest == nil || j.Started.Before(oldest.Started)) {
			oldest = j
		}
	}
	if oldest != nil {
		delete(t.byName, oldest.Request.Name)
		os.Remove(jobFile(oldest.Request.Name))
	}
	return oldest != nil
}

func (t *jobTable) remove(j *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byName, j.Request.Name)
}

func (t *jobTable) all() []*job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.byName), func(a, b *job) int { return a.Started.Compare(b.Started) })
}

func (t *jobTable) find(name string) (*job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if j := t.byName[name]; j != nil {
		return j, nil
	}
	if len(t.byName) == 0 {
		return nil, fmt.Errorf("no job %q: this sandbox has none; start one with `bg`", name)
	}
	return nil, fmt.Errorf("no job %q; the jobs are: %s", name, strings.Join(slices.Sorted(maps.Keys(t.byName)), ", "))
}

func checkJobName(name string) error {
	if len(name) > 64 || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '/' || r == 0x7f }) {
		return errors.New("a job's name has at most 64 bytes, and no / or control character")
	}
	if strings.HasPrefix(name, wire.TaskPrefix) {
		return fmt.Errorf("names that start with %q belong to the server's own jobs; choose another", wire.TaskPrefix)
	}
	return nil
}
