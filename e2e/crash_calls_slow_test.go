//go:build slow && linux

package e2e

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"sandbox-mcp/internal/testkit"
)

// crashCaller makes one server's calls until the kill.
type crashCaller struct {
	*crashRound
	client *client
	index  int
	dice   *rand.Rand
}

func (c *crashCaller) run() {
	stories := []func(*crashBox){
		c.write, c.write, c.write, c.write, c.upload, c.upload, c.sync, c.spawn, c.spawn, c.snapshot, c.snapshot, c.forgetSnapshot,
		c.restore, c.restore, c.reset, c.destroy, c.clone, c.resize, c.pause, c.job, c.forward, c.command, c.command, c.throwaway,
	}
	for !c.killed.Load() {
		stories[c.dice.IntN(len(stories))](c.boxes[c.dice.IntN(len(c.boxes))])
	}
}

// call returns nil unless the call was acknowledged. Before the kill, only an error that matches excuse may be the reason.
func (c *crashCaller) call(tool string, a args, excuse func(text string) bool) *testkit.Result {
	if c.killed.Load() {
		return nil
	}
	this, start := crashCall{server: c.index, kind: fmt.Sprint(tool, c.inVMs)}, time.Now()
	this.sandbox, _ = cmp.Or(a["sandbox"], a["source"], a["parent"]).(string)
	if a["command"] != "true" && c.callsLeft.Add(-1) == 0 {
		c.due <- this
	}
	c.tell("%d: %s %s", c.index, tool, strings.ReplaceAll(fmt.Sprintf("%.30v", a), "\n", " "))
	r, err := testkit.Succeeded(c.client.try(c.t.Context(), tool, a))
	c.tell("%d: %s: %.300v", c.index, tool, err)
	outcome := "calls acknowledged"
	switch {
	case err == nil:
		c.locked(func() { c.took[this.kind] = time.Since(start) })
	case c.killed.Load() && !strings.Contains(err.Error(), "deadline exceeded"):
		outcome = "calls cut short"
	case excuse != nil && excuse(err.Error()):
		outcome = "calls refused"
	default:
		c.failure.CompareAndSwap(nil, &err)
	}
	c.locked(func() { c.tally[outcome]++ })
	return r
}

func crashExcuse(pattern string) func(string) bool { return regexp.MustCompile(pattern).MatchString }

func (c *crashCaller) failf(format string, a ...any) {
	err := fmt.Errorf(format, a...)
	c.failure.CompareAndSwap(nil, &err)
}

// content returns a name that no other file has had, and text of up to 256 KB.
func (c *crashCaller) content() (name, text string) {
	name = fmt.Sprintf("%d-%x", c.number, c.dice.Uint32())
	return name, strings.Repeat(name+"\n", 1<<c.dice.IntN(15))
}

func crashDigest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (c *crashCaller) write(box *crashBox) {
	defer box.share()()
	name, text := c.content()
	path := []string{crashWorkspace, crashSystem}[c.dice.IntN(2)] + name
	if c.call("write_file", args{"sandbox": box.name, "path": path, "content": text}, nil) != nil {
		c.acknowledge(box, crashFiles{path: crashDigest(text)})
	}
}

func (c *crashCaller) upload(box *crashBox) {
	defer box.share()()
	folder, _ := c.content()
	local, files := filepath.Join(c.home.Project, folder), crashFiles{}
	defer os.RemoveAll(local)
	for range 1 + c.dice.IntN(8) {
		name, text := c.content()
		c.save(local, name, text)
		files[crashWorkspace+folder+"/"+name] = crashDigest(text)
	}
	if c.call("upload", args{"sandbox": box.name, "local_path": local, "sandbox_path": crashWorkspace + folder}, nil) != nil {
		c.acknowledge(box, files)
	}
}

// save writes a file of the host by rename, as an editor does.
func (c *crashCaller) save(dir, name, text string) {
	aside := filepath.Join(c.home.Project, fmt.Sprint("saving-", c.index))
	for _, err := range []error{os.MkdirAll(dir, 0o755), os.WriteFile(aside, []byte(text), 0o644), os.Rename(aside, filepath.Join(dir, name))} {
		if err != nil {
			c.failf("%w", err)
		}
	}
}

// sync saves a file in the folder that every sync follows. The check compares the sandboxes with it.
func (c *crashCaller) sync(box *crashBox) {
	defer box.share()()
	local := filepath.Join(c.home.Project, crashSynced)
	_, text := c.content()
	c.locked(func() { c.model.saved[crashDigest(text)] = true })
	c.save(local, fmt.Sprint("file-", c.dice.IntN(3)), text)
	r := c.call("sync_start", args{"sandbox": box.name, "local_dir": local, "sandbox_dir": "/workspace/" + crashSynced}, nil)
	if r != nil && c.dice.IntN(4) == 0 {
		c.call("sync_stop", args{"job_id": r.JobID}, crashExcuse("no sync"))
	}
}

func (c *crashCaller) spawn(box *crashBox) {
	if !box.spawns {
		return
	}
	defer box.share()()
	c.locked(func() { box.mostSpawned++ })
	child := c.call("spawn", args{"parent": box.name}, crashExcuse("max_concurrent"))
	if child == nil {
		return
	}
	c.locked(func() { box.leastSpawned++ })
	c.call("exec", args{"sandbox": child.Name, "command": "true"}, nil)
	if c.dice.IntN(3) > 0 {
		c.call("destroy_child", args{"name": child.Name}, nil)
	}
}

func (c *crashCaller) anySnapshot() *crashSnapshot {
	return c.model.snapshots[c.dice.IntN(len(c.model.snapshots))]
}

func (c *crashCaller) snapshot(box *crashBox) {
	defer box.own()()
	s := c.anySnapshot()
	s.turn.Lock()
	defer s.turn.Unlock()
	if c.ensure(box) {
		c.replace(&s.crashOutcome, box.holds.with(nil), "snapshot", args{"sandbox": box.name, "snapshot_name": s.name})
	}
}

func (c *crashCaller) forgetSnapshot(*crashBox) {
	s := c.anySnapshot()
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.holds != nil && c.dice.IntN(2) == 0 {
		c.replace(&s.crashOutcome, nil, "delete_snapshot", args{"snapshot_name": s.name})
	}
}

// replace makes a call that leaves next in place of what o holds. Nothing else may change o meanwhile.
func (c *crashCaller) replace(o *crashOutcome, next crashFiles, tool string, a args) bool {
	if c.killed.Load() {
		return false
	}
	if c.call(tool, a, nil) == nil {
		o.orElse = append(o.orElse, next)
		return false
	}
	o.holds = next
	return true
}

// renew is replace for a call that also gives the sandbox its whole budget again.
func (c *crashCaller) renew(box *crashBox, next crashFiles, tool string, a args) bool {
	box.leastSpawned = 0
	done := c.replace(&box.crashOutcome, next, tool, a)
	if done {
		box.mostSpawned = 0
	}
	return done
}

// ensure is for the calls that need a sandbox to exist.
func (c *crashCaller) ensure(box *crashBox) bool {
	return c.call("exec", args{"sandbox": box.name, "command": "true"}, nil) != nil
}

func (c *crashCaller) restore(box *crashBox) {
	defer box.own()()
	s, workspace := c.anySnapshot(), c.dice.IntN(2) == 0
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.holds == nil {
		return
	}
	next := s.holds.under(crashSystem).with(box.holds.under(crashWorkspace))
	if workspace {
		next = s.holds.with(nil)
	}
	if err := c.noteSeed(s); err != nil {
		c.failf("%w", err)
	}
	c.renew(box, next, "restore", args{"sandbox": box.name, "snapshot_name": s.name, "workspace": workspace})
}

func (c *crashCaller) reset(box *crashBox) {
	defer box.own()()
	wipe := c.dice.IntN(3) == 0
	if !c.ensure(box) {
		return
	}
	seed, err := c.seedOf(box)
	if err != nil {
		c.failf("%w", err)
	}
	c.renew(box, box.kept(wipe).with(seed), "reset", args{"sandbox": box.name, "wipe_workspace": wipe})
}

func (c *crashCaller) destroy(box *crashBox) {
	defer box.own()()
	c.destroyOwned(box, c.dice.IntN(2) == 0)
}

func (c *crashCaller) destroyOwned(box *crashBox, wipe bool) bool {
	return c.ensure(box) && c.renew(box, box.kept(wipe), "destroy", args{"sandbox": box.name, "wipe_workspace": wipe})
}

func (c *crashCaller) clone(source *crashBox) {
	target := c.boxes[len(c.boxes)-1]
	if c.inVMs {
		source = c.boxes[1]
	} else if source.isCopy {
		return
	}
	defer source.own()()
	defer target.own()()
	if c.ensure(source) && c.destroyOwned(target, true) {
		c.renew(target, source.holds.with(nil), "clone", args{"source": source.name, "target": target.name})
	}
}

func (c *crashCaller) resize(box *crashBox) {
	defer box.own()()
	c.call("create", args{"sandbox": box.name, "memory": []string{"256M", "320M"}[c.dice.IntN(2)]}, nil)
}

func (c *crashCaller) pause(box *crashBox) {
	defer box.own()()
	if c.ensure(box) {
		box.mayBePaused = true
		c.call("pause", args{"sandbox": box.name}, nil)
		box.mayBePaused = c.call("resume", args{"sandbox": box.name}, nil) == nil
	}
}

func (c *crashCaller) job(box *crashBox) {
	excuse, done := box.intrude()
	defer done()
	r := c.call("bg", args{"sandbox": box.name, "command": "echo started; sleep 3"}, excuse)
	if r != nil {
		c.call([]string{"logs", "kill"}[c.dice.IntN(2)], args{"sandbox": box.name, "name": r.Name}, excuse)
	}
}

func (c *crashCaller) forward(box *crashBox) {
	excuse, done := box.intrude()
	defer done()
	r := c.call("expose", args{"sandbox": box.name, "port": c.ports[c.dice.IntN(len(c.ports))]}, excuse)
	if r != nil && c.dice.IntN(2) == 0 {
		c.call("unexpose", args{"port": r.HostPort}, crashExcuse("is not forwarded|no such sandbox"))
	}
}

func (c *crashCaller) command(box *crashBox) {
	excuse, done := box.intrude()
	defer done()
	c.call("exec", args{"sandbox": box.name, "command": "head -c 200000 /dev/urandom >/workspace/noise; (sleep 2 &)"}, excuse)
}

func (c *crashCaller) throwaway(*crashBox) {
	if r := c.call("run", args{"code": "echo made >file; cat file"}, nil); r != nil && r.Stdout != "made\n" && !c.killed.Load() {
		c.failf("%v", r)
	}
}
