package guestagent

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/wire"
	"sandbox-mcp/shell"
	"sandbox-mcp/shell/proc"
)

// What outlives the machine is kept on the system volume, so `reset` drops it
// and a copy of the disks carries it. These files are a stored format.

// keptState is the shell's state as a change to the image's.
type keptState struct {
	Dir []byte // as bytes, since it need not be UTF-8
	wire.Variables
}

type keptJob struct {
	jobRecord
	Log []byte
}

func stateFile() string { return folders.kept + "/shell.json" }

func jobFile(name string) string { return folders.kept + "/job-" + name + ".json" }

// keep is best effort: a full disk must not stop commands, which may be freeing it.
func keep[T any](path string, value T) {
	data, _ := json.Marshal(value) // plain data
	if replaceFile(path+".new", data) == nil {
		_ = os.Rename(path+".new", path)
	}
}

func replaceFile(path string, data []byte) error {
	os.Remove(path)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.Write(data)
	return err
}

func recall[T any](path string) (value T, ok bool) {
	data, err := proc.ReadFile(path)
	ok = err == nil && json.Unmarshal(data, &value) == nil
	return value, ok
}

func (a *agent) saveState(state shell.State) {
	keep(stateFile(), keptState{Dir: []byte(state.Dir), Variables: a.variables(state)})
}

func (a *agent) variables(state shell.State) wire.Variables {
	set, unset := state.Since(a.base)
	kept := wire.Variables{Set: map[string][]byte{}, Unset: unset}
	for name, value := range set {
		if secrets := a.secrets.Load(); secrets == nil || (*secrets)[name] != value || value == "" {
			kept.Set[name] = []byte(value)
		}
	}
	return kept
}

func (a *agent) loadState() shell.State {
	kept, ok := recall[keptState](stateFile())
	if !ok || !filepath.IsAbs(string(kept.Dir)) {
		return a.base
	}
	return shell.State{Dir: relocate(string(kept.Dir)), Env: a.base.Env}.With(asText(kept.Set), kept.Unset)
}

func asText(variables map[string][]byte) map[string]string {
	text := map[string]string{}
	for name, value := range variables {
		text[name] = relocate(string(value))
	}
	return text
}

func (a *agent) saveJob(j *job) {
	a.jobs.mu.Lock()
	defer a.jobs.mu.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !a.jobs.frozen && a.jobs.byName[j.Request.Name] == j {
		keep(jobFile(j.Request.Name), keptJob{jobRecord: j.jobRecord, Log: j.log.Bytes()})
	}
}

// freezeJobs records the jobs as they are before a stop ends them.
func (a *agent) freezeJobs() {
	for _, j := range a.jobs.all() {
		if j.result().Running {
			a.saveJob(j)
		}
	}
	a.jobs.mu.Lock()
	defer a.jobs.mu.Unlock()
	a.jobs.frozen = true
}

// loadJobs brings back the last run's jobs as ended ones, and starts those that asked for it.
func (a *agent) loadJobs() (res wire.AdoptResult) {
	for _, file := range filesIn(folders.kept, "job-*.json") {
		kept, ok := recall[keptJob](file)
		if !ok {
			continue
		}
		name := kept.Request.Name
		kept.Request.Workdir = relocate(kept.Request.Workdir)
		if kept.Request.Restart {
			if _, err := a.startJob(context.Background(), kept.Request); err == nil {
				res.RestartedJobs = append(res.RestartedJobs, name)
				continue
			}
		}
		j := newJob(kept.Request)
		j.jobRecord, j.Running = kept.jobRecord, false
		_, _ = j.Write(kept.Log) // never fails
		close(j.done)
		if a.jobs.add(j) == nil && kept.Running {
			res.EndedJobs = append(res.EndedJobs, name)
			a.saveJob(j)
		}
	}
	return res
}
