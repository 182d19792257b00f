package docker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/vm"
)

// Ledger is the folder that remembers every volume made on an engine.
//
// Where another driver keeps a volume, this one keeps a ticket for it, which is
// a hard link to its entry here. Tickets can thus be moved and deleted like any
// volume, and an entry that has lost its other link is a volume to remove.
type Ledger string

type ticket struct {
	Volume string
	Engine Endpoint
	// Inode is the file's own. A copy of the state folder has others, may have
	// lost its links, and so removes nothing.
	Inode uint64
}

// label marks all that this driver makes on an engine.
const label = "sandbox-mcp"

func (l Ledger) lockFile() string { return string(l) + ".lock" }

// issue makes a volume, and its ticket at path.
func (l Ledger) issue(ctx context.Context, e *engine, path string) (t ticket, err error) {
	lock, err := hostfs.LockShared(ctx, l.lockFile())
	if err != nil {
		return t, err
	}
	defer lock.Close()
	t = ticket{Volume: label + "-" + strings.ToLower(rand.Text()[:16]), Engine: e.Endpoint}
	entry := filepath.Join(string(l), t.Volume)
	if err := errors.Join(os.MkdirAll(string(l), 0o700), t.write(entry)); err != nil {
		return t, err
	}
	type volumeRequest struct {
		Name   string
		Labels map[string]string
	}
	if err := post(ctx, e, "/volumes/create", volumeRequest{t.Volume, map[string]string{label: "volume"}}); err != nil {
		return t, fmt.Errorf("make a volume: %w", err)
	}
	return t, os.Link(entry, path)
}

func (t ticket) write(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil {
		t.Inode = info.Sys().(*syscall.Stat_t).Ino
		err = errors.Join(json.NewEncoder(f).Encode(t), f.Sync())
	}
	return errors.Join(err, f.Close())
}

// errVolumeLost is wrapped when a ticket's volume is not on the engine in use.
var errVolumeLost = errors.New("not on this engine")

// redeem returns the volume of the ticket at path. An engine would quietly make an empty one in place of one that it lacks.
func redeem(ctx context.Context, e *engine, path string) (t ticket, err error) {
	if err := readJSON(path, &t); err != nil {
		return t, err
	}
	if err = e.do(ctx, http.MethodGet, "/volumes/"+t.Volume); hasStatus(err, http.StatusNotFound) {
		err = fmt.Errorf("the volume %s, made at %s, is %w", t.Volume, t.Engine.Host, errVolumeLost)
	}
	return t, err
}

// open returns the name of one of a machine's own volumes, which it makes if need be.
func (l Ledger) open(ctx context.Context, e *engine, dir, volume string) (string, error) {
	t, err := redeem(ctx, e, filepath.Join(dir, volume))
	if errors.Is(err, errVolumeLost) {
		start := "`reset`"
		if volume == vm.DataVolume {
			start += " with wipe_workspace"
		}
		return "", fmt.Errorf("%w; point DOCKER_HOST at the engine that has it, or start afresh with %s", err, start)
	}
	if errors.Is(err, fs.ErrNotExist) && t.Volume == "" {
		t, err = l.issue(ctx, e, filepath.Join(dir, volume))
	}
	return t.Volume, err
}

// Collect removes, each from its own engine, the volumes whose tickets have been
// deleted. Those that it cannot remove now wait for the next time.
func (l Ledger) Collect() { l.collect(false) }

// Erase is Collect as if every ticket had been deleted, and removes the agent's image too.
func (l Ledger) Erase() { l.collect(true) }

func (l Ledger) collect(all bool) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for endpoint, volumes := range l.abandoned(ctx, all) {
		e := connect(endpoint)
		l.removeFrom(ctx, e, volumes)
		if all {
			e.removeAgentsBut(ctx, "")
		}
		e.close()
	}
}

func (l Ledger) removeFrom(ctx context.Context, e *engine, volumes []string) {
	for _, volume := range volumes { // a container that a killed keeper left has the name of its data volume
		if e.removeContainer(ctx, volume) != nil {
			return
		}
	}
	for _, volume := range volumes {
		if e.remove(ctx, "/volumes/"+volume) == nil {
			os.Remove(filepath.Join(string(l), volume))
		}
	}
}

// abandoned returns the volumes that have no ticket, or all, by engine.
func (l Ledger) abandoned(ctx context.Context, all bool) map[Endpoint][]string {
	if !hostfs.Exists(string(l)) {
		return nil
	}
	lock, err := hostfs.Lock(ctx, l.lockFile())
	if err != nil {
		return nil
	}
	defer lock.Close()
	found := map[Endpoint][]string{}
	entries, _ := os.ReadDir(string(l)) // the next time will do
	for _, entry := range entries {
		var stat syscall.Stat_t
		var t ticket
		path := filepath.Join(string(l), entry.Name())
		switch {
		case syscall.Lstat(path, &stat) != nil || stat.Nlink > 1 && !all:
		case stat.Size == 0: // its maker was killed before it asked for the volume
			os.Remove(path)
		case readJSON(path, &t) == nil && t.Inode == stat.Ino:
			found[t.Engine] = append(found[t.Engine], t.Volume)
		}
	}
	return found
}
