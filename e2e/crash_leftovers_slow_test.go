//go:build slow && linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/state"
)

// crashOrphans is what lets no process of the installation out of sight: while
// the test is a subreaper, each that loses its parent becomes the test's child.
type crashOrphans struct {
	earlier []testkit.Process // other tests'
	reaped  []int             // since the last check
}

func crashDescendants() []testkit.Process { return testkit.Process{PID: os.Getpid()}.Tree()[1:] }

func crashChildren() []testkit.Process {
	return slices.DeleteFunc(crashDescendants(), func(p testkit.Process) bool { return p.Parent != os.Getpid() })
}

func (w *crashWorld) isKeeper(p testkit.Process) bool {
	return len(p.Args) == 3 && p.Args[1] == "keeper" && strings.HasPrefix(p.Args[2], w.stateDir()+"/")
}

// crashMachine returns the keeper's machine, if it has one yet.
func crashMachine(keeper testkit.Process, all []testkit.Process) (machine testkit.Process, isVM bool) {
	for _, child := range all {
		if isVM = strings.Contains(child.Args[0], "qemu-system"); child.Parent == keeper.PID && (isVM || child.Args[0] == "sandbox-agent") {
			return child, isVM
		}
	}
	return machine, false
}

func (w *crashWorld) adoptOrphans() {
	w.earlier = crashChildren()
	w.must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	w.t.Cleanup(func() {
		w.must(testkit.Poll(func() error {
			if left := w.processes(); len(left) > 0 {
				return fmt.Errorf("these outlived `stop --all`: %v", left)
			}
			return nil
		}))
		w.must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0))
	})
}

// processes returns the roots of the installation's process trees.
func (o *crashOrphans) processes() []testkit.Process {
	for {
		pid, _ := unix.Wait4(-1, nil, unix.WNOHANG, nil)
		if pid <= 0 {
			break
		}
		o.reaped = append(o.reaped, pid)
	}
	return slices.DeleteFunc(crashChildren(), func(p testkit.Process) bool {
		return slices.ContainsFunc(o.earlier, func(e testkit.Process) bool { return e.PID == p.PID })
	})
}

func (w *crashWorld) checkProcesses() error {
	_, err := w.keepers()
	return err
}

// keepers returns the keepers by their folders' ids. It fails if any process is
// neither a server, nor a sandbox's keeper, nor a spare of a server that runs.
func (w *crashWorld) keepers() (map[string]testkit.Process, error) {
	records, err := state.Sandboxes.List(w.t.Context(), w.store(), "")
	keepers := map[string]testkit.Process{}
	for _, p := range w.processes() {
		if slices.ContainsFunc(w.servers[:], func(s crashServer) bool { return s.Process.Pid == p.PID }) {
			continue
		}
		if !w.isKeeper(p) || filepath.Dir(p.Args[2]) != w.stateDir("sandboxes") {
			return nil, fmt.Errorf("the process %v is left over", p)
		}
		id := filepath.Base(p.Args[2])
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
		isSpare := slices.Contains(crashNames(p.Args[2]), "spare") && !slices.Contains(crashNames(p.Args[2]), "running") &&
			slices.ContainsFunc(w.servers[:], func(s crashServer) bool { return s.tag != "" && bytes.Contains(environment, []byte(s.tag)) })
		_, twice := keepers[id]
		if twice || !isSpare && !slices.ContainsFunc(records, func(r state.Sandbox) bool { return r.ID == id && !r.Destroyed }) {
			return nil, fmt.Errorf("the keeper %v is left over", p)
		}
		keepers[id] = p
	}
	return keepers, err
}

// checkHost looks for all that could be left over.
func (w *crashWorld) checkHost() error {
	keepers, err := w.keepers()
	records, err1 := state.Sandboxes.List(w.t.Context(), w.store(), "")
	snapshots, err2 := state.Snapshots.List(w.t.Context(), w.store(), "")
	mounts, err3 := os.ReadFile("/proc/self/mountinfo")
	if err := errors.Join(err, err1, err2, err3); err != nil {
		return err
	}
	if bytes.Contains(mounts, []byte(w.home.Dir)) {
		return fmt.Errorf("a mount is left over:\n%s", mounts)
	}
	if err := errors.Join(w.checkCgroups(), crashCheckPorts(keepers, records), w.checkFolders(keepers, records, snapshots)); err != nil {
		return err
	}
	return w.checkBlobs(records, snapshots)
}

// checkCgroups relies on a cgroup's name holding the id of the process that made it.
func (w *crashWorld) checkCgroups() error {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := filepath.Join("/sys/fs/cgroup", fields[1])
		for _, name := range slices.Concat(crashNames(hierarchy), crashNames(hierarchy+fields[2])) {
			if slices.ContainsFunc(w.reaped, func(pid int) bool { return strings.HasPrefix(name, fmt.Sprintf("sandbox-mcp-%d-", pid)) }) {
				return fmt.Errorf("the cgroup %s is left over in %s", name, hierarchy)
			}
		}
	}
	w.reaped = nil
	return err
}

// crashCheckPorts wants each keeper to listen on its sandbox's forwards, and on nothing else.
func crashCheckPorts(keepers map[string]testkit.Process, records []state.Sandbox) error {
	const address, status, inode, listening = 1, 3, 9, "0A"
	table, err := os.ReadFile("/proc/net/tcp")
	ports := map[string]int{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); fields[status] == listening {
			port, _ := strconv.ParseInt(fields[address][len("0100007F:"):], 16, 32)
			ports["socket:["+fields[inode]+"]"] = int(port)
		}
	}
	for id, keeper := range keepers {
		var got, want []int
		descriptors := fmt.Sprintf("/proc/%d/fd/", keeper.PID)
		for _, fd := range crashNames(descriptors) {
			if target, _ := os.Readlink(descriptors + fd); ports[target] != 0 {
				got = append(got, ports[target])
			}
		}
		if i := slices.IndexFunc(records, func(r state.Sandbox) bool { return r.ID == id }); i >= 0 {
			for _, forward := range records[i].Forwards {
				want = append(want, forward.HostPort)
			}
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			return fmt.Errorf("the keeper %v listens on %v, and its forwards are %v", keeper, got, want)
		}
	}
	return err
}

func crashNames(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// checkFolders wants every path in the state folder to be one that something accounts for.
func (w *crashWorld) checkFolders(keepers map[string]testkit.Process, records []state.Sandbox, snapshots []state.Snapshot) error {
	whole := []string{ // with all that is below them
		"state.db", "state.db.lock", "state.journal", "state.reserve", "seats.lock", "artifacts", "images/lock", "images/blobs", "unpacked/*[0-9a-f]", "unpacked/*.lock",
		"projects/*/*.lock", "projects/*/names", "projects/*/audit*",
	}
	folders := []string{".", "sandboxes", "seats", "scratch", "trash", "dropped", "unpacked", "images", "images/partial", "projects", "projects/*", "projects/*/snapshot-bases"}
	addSandbox := func(id string) {
		dir := "sandboxes/" + id
		folders = append(folders, dir, dir+"/sent")
		for _, name := range []string{"system", "data", "keeper.*", "machine.lock", "running", "spare", "paused", "unused", "sent/[^p]*", "sync-markers"} {
			whole = append(whole, dir+"/"+name)
		}
	}
	for id := range keepers {
		addSandbox(id)
		whole = append(whole, "seats/"+id)
	}
	for _, record := range records {
		addSandbox(record.ID)
	}
	for _, s := range snapshots {
		for _, part := range []*state.Dropped{s.System, s.Workspace} {
			if part != nil {
				whole = append(whole, "dropped/"+part.ID)
			}
		}
		if s.Digest != "" {
			bases := "projects/*/snapshot-bases/" + crashDigest(s.Name)[:16]
			folders, whole = append(folders, bases), append(whole, bases+"/"+s.Digest)
		}
	}
	return fs.WalkDir(os.DirFS(w.stateDir()), ".", func(path string, entry fs.DirEntry, err error) error {
		matches := func(pattern string) bool {
			matched, _ := filepath.Match(pattern, path)
			return matched
		}
		switch {
		case err != nil || slices.ContainsFunc(folders, matches):
			return err
		case !slices.ContainsFunc(whole, matches):
			return fmt.Errorf("%s is left over, with %q", path, crashNames(w.stateDir(path)))
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	})
}

// checkBlobs wants the layers of every recorded image whole, and no blob besides those images'.
func (w *crashWorld) checkBlobs(records []state.Sandbox, snapshots []state.Snapshot) error {
	images, err := state.Images.List(w.t.Context(), w.store(), "")
	var digests []string
	for _, record := range images {
		digests = append(digests, record.Digest)
	}
	for _, record := range records {
		digests = append(digests, record.Digest)
	}
	for _, s := range snapshots {
		digests = append(digests, s.Digest)
		for _, part := range []*state.Dropped{s.System, s.Workspace} {
			if part != nil {
				digests = append(digests, part.From.Digest)
			}
		}
	}
	used := map[string]bool{}
	for _, digest := range slices.DeleteFunc(digests, func(d string) bool { return d == "" }) {
		manifest, _ := os.ReadFile(w.stateDir("images", "blobs", strings.TrimPrefix(digest, "sha256:"))) // it is checked below
		for _, mention := range strings.Split(digest+string(manifest), "sha256:")[1:] {
			used[mention[:64]] = true
		}
	}
	for name := range used {
		if blob, err := os.ReadFile(w.stateDir("images", "blobs", name)); err != nil || crashDigest(string(blob)) != name {
			return errors.Join(fmt.Errorf("the blob %s is not whole", name), err)
		}
	}
	for _, name := range crashNames(w.stateDir("images", "blobs")) {
		if !used[name] {
			return fmt.Errorf("the blob %s is left over", name)
		}
	}
	return err
}
