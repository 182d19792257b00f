package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A tour calls every tool of a leg once, and can be repeated in the same project.
// size is the number of files, and of kilobytes of text, wherever a tool takes an amount.
type tour struct {
	call    caller
	project string
	size    int
	times   map[string]samples // by tool
	err     error
}

// outcome is the part of a result that the tour looks at.
type outcome struct {
	ExitCode int    `json:"exit_code"`
	JobID    string `json:"job_id"`
	HostPort int    `json:"host_port"`
	Name     string
	State    string
}

// time makes a call that counts.
func (t *tour) time(tool string, a args) (out outcome) {
	if t.err != nil {
		return out
	}
	result, elapsed, err := t.call(tool, a)
	if err == nil && len(result) > 0 {
		err = json.Unmarshal(result, &out)
	}
	if err == nil && out.ExitCode != 0 && tool != "kill" {
		err = fmt.Errorf("the command failed: %.300s", result)
	}
	if err != nil {
		t.err = fmt.Errorf("%s: %w", tool, err)
	}
	t.times[tool] = append(t.times[tool], elapsed.Seconds()*1000)
	return out
}

// prepare makes a call that does not count.
func (t *tour) prepare(tool string, a args) {
	counted := t.times[tool]
	t.time(tool, a)
	t.times[tool] = counted
}

func (t *tour) files() args {
	files := args{}
	for i := range t.size {
		files[fmt.Sprint("file-", i)] = text(1 << 10)
	}
	return files
}

// writeSource makes the project's folder "source" hold the tour's files alone.
func (t *tour) writeSource() {
	source := filepath.Join(t.project, "source")
	t.check(os.RemoveAll(source))
	t.check(os.Mkdir(source, 0o755))
	for name := range t.files() {
		t.check(os.WriteFile(filepath.Join(source, name), []byte(text(1<<10)), 0o644))
	}
}

func (t *tour) core() {
	t.prepare("exec", args{"command": "true"})
	t.commands()
	t.jobs()
	t.transfers()
	t.machines()
	for _, report := range []string{"status", "list_all", "health", "stats", "history", "images", "network_info"} {
		t.time(report, args{})
	}
	t.time("reset", args{"wipe_workspace": true})
}

func (t *tour) commands() {
	content, files := text(t.size<<10), t.files()
	t.time("write_file", args{"path": "text", "content": content + "old"})
	t.time("edit_file", args{"path": "text", "old": "old", "new": "new"})
	t.time("read_file", args{"path": "text"})
	t.time("batch_write", args{"files": files})
	t.time("exec", args{"command": "cat text"})
	t.time("python", args{"code": "print(open('text').read())"})
	t.time("run", args{"code": "cat file-* >all", "files": files})
	t.time("env", args{"action": "set", "key": "KEY", "value": strings.Repeat("x", t.size)})
	t.time("install", args{"packages": "bash"})
	t.time("git_clone", args{"repo": "https://" + tourHost + "/small.git", "path": "cloned"})
	t.time("request_egress", args{"host": tourHost, "reason": "it is allowed already"})
}

func (t *tour) jobs() {
	t.time("bg", args{"name": "echo", "command": "cat text; cat"})
	t.time("send", args{"name": "echo", "input": "line\n"})
	t.time("logs", args{"name": "echo", "tail": 0})
	t.time("kill", args{"name": "echo"})
	t.time("unexpose", args{"port": t.time("expose", args{"port": 48080}).HostPort})
}

func (t *tour) transfers() {
	t.writeSource()
	t.check(os.RemoveAll(filepath.Join(t.project, "copied")))
	t.time("upload", args{"local_path": "source", "sandbox_path": "uploaded"})
	t.time("download", args{"sandbox_path": "uploaded", "local_path": "copied"})
	t.time("sync_stop", args{"job_id": t.time("sync_start", args{"local_dir": "copied", "sandbox_dir": "synced"}).JobID})
	t.prepare("exec", args{"command": "for file in uploaded/*; do echo more >>$file; done"})
	t.time("diff", args{})
	t.time("apply", args{})
	t.time("build_image", args{"name": "built", "containerfile": "FROM host\nCOPY . /copied\nRUN ls /copied", "context": "source"})
}

func (t *tour) machines() {
	t.time("pause", args{})
	t.time("resume", args{})
	t.time("snapshot", args{"snapshot_name": "saved"})
	t.time("list_snapshots", args{})
	t.time("restore", args{"snapshot_name": "saved", "workspace": true})
	t.time("delete_snapshot", args{"snapshot_name": "saved"})
	t.time("clone", args{"source": "default", "target": "copy"})
	t.time("destroy", args{"sandbox": "copy", "wipe_workspace": true})
	t.time("create", args{"sandbox": "other"})
	t.prepare("destroy", args{"sandbox": "other", "wipe_workspace": true})
	child := t.time("spawn", args{}).Name
	t.time("children", args{})
	t.time("destroy_child", args{"name": child})
}

func (t *tour) check(err error) {
	if t.err == nil {
		t.err = err
	}
}

// tourTimes returns the sorted times of each of a leg's tools, after one tour to warm up.
func tourTimes(l leg, call caller, project string, size int) (map[string]samples, error) {
	t := &tour{call: call, project: project, size: size, times: map[string]samples{}}
	if l.arrange != nil {
		l.arrange(t)
	}
	for i := range tours + 1 {
		if i == 1 {
			clear(t.times)
		}
		if l.visit(t); t.err != nil {
			return nil, t.err
		}
	}
	maps.DeleteFunc(t.times, func(_ string, s samples) bool { return len(s) == 0 }) // only prepared with here
	for _, s := range t.times {
		slices.Sort(s)
	}
	return t.times, nil
}
