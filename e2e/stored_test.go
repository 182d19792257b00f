package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	bolt "go.etcd.io/bbolt"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/state"
)

// storedHome returns a client of an installation of its own, with a furnished sandbox and a snapshot, and its state folder.
func storedHome(t *testing.T) (*client, string) {
	c := connect(t, newHome(t, testkit.Options{Config: host.settings(t, hostImage)}))
	c.furnish(t)
	c.call(t, "snapshot", args{"snapshot_name": "saved"})
	return c, filepath.Join(c.home.Dir, "state")
}

// storedPaths lists all that is below dir.
func storedPaths(t *testing.T, dir string) (paths []string) {
	testkit.Check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		if errors.Is(err, fs.ErrPermission) { // overlayfs's own
			return nil
		}
		return err
	}))
	return paths
}

func TestDamagedStateIsRebuiltUnderRunningSandboxes(t *testing.T) {
	c, dir := storedHome(t)
	file := filepath.Join(dir, "state.db")
	c.call(t, "bg", args{"name": "nap", "command": "sleep 600"})
	keeper := c.keeper(t)
	for name, damage := range map[string]func(whole []byte) []byte{
		"emptied":     func([]byte) []byte { return nil },
		"cut short":   func(whole []byte) []byte { return whole[:2*os.Getpagesize()] },
		"overwritten": func(whole []byte) []byte { return bytes.Repeat([]byte{0xa5}, len(whole)) },
		"a bit flipped in a record": func(whole []byte) []byte {
			id := []byte(filepath.Base(keeper.Args[2]))
			return bytes.ReplaceAll(whole, id, append([]byte{id[0] ^ 1}, id[1:]...))
		},
	} {
		t.Run(name, func(t *testing.T) {
			whole, err := os.ReadFile(file)
			testkit.Check(t, err)
			damaged := damage(whole)
			testkit.Check(t, os.WriteFile(file, damaged, 0o600))

			matches(t, c.call(t, "list_all", nil).Text, "default.*running", "damaged and has been rebuilt")
			aside, _ := filepath.Glob(file + ".damaged-*")
			if len(aside) != 1 {
				t.Fatalf("set aside: %v", aside)
			}
			kept, err := os.ReadFile(aside[0])
			testkit.Check(t, errors.Join(err, os.Remove(aside[0])))
			equal(t, "the damaged file is kept as it was", bytes.Equal(kept, damaged), true)
			c.cli(t, "prune")
			other := connect(t, c.home)
			other.stillFurnished(t)
			equal(t, "job runs", other.call(t, "logs", args{"name": "nap"}).Running, true)
			equal(t, "keeper", other.keeper(t).PID, keeper.PID)
		})
	}
	c.call(t, "restore", args{"sandbox": "other", "snapshot_name": "saved", "workspace": true})
	ran(t, c.execIn(t, "other", "cat index.html; tool"), 0, "page\ninstalled\n")
}

func TestStateFromANewerReleaseIsLeftAlone(t *testing.T) {
	c, dir := storedHome(t)
	testkit.Check(t, errors.Join(c.Close(), c.home.Stop()))
	setFormat := func(format int) {
		db, err := bolt.Open(filepath.Join(dir, "state.db"), 0o600, nil)
		testkit.Check(t, err)
		defer db.Close()
		testkit.Check(t, db.Update(func(tx *bolt.Tx) error {
			return tx.Bucket([]byte("meta")).Put([]byte("format"), []byte(strconv.Itoa(format)))
		}))
	}
	setFormat(state.Format + 1)
	for _, path := range []string{"trash/kept", "scratch/kept", "sandboxes/kept/spare", "images/partial/kept"} { // garbage only in this format
		testkit.Check(t, os.MkdirAll(filepath.Join(dir, path), 0o700))
	}
	before := storedPaths(t, dir)

	c = connect(t, c.home.With("SANDBOX_MCP_POOL=1"))
	for tool, a := range map[string]args{"exec": {"command": "true"}, "run": {"code": "true"}, "list_all": nil, "delete_snapshot": {"snapshot_name": "saved"}} {
		c.refuses(t, tool, a, "newer sandbox-mcp", "upgrade")
	}
	for _, command := range []string{"ls", "prune"} {
		_, err := c.home.Run(command)
		matches(t, fmt.Sprint(err), "newer sandbox-mcp")
	}
	testkit.Check(t, c.Close())
	equal(t, "the state folder", storedPaths(t, dir), before)

	setFormat(state.Format)
	connect(t, c.home).stillFurnished(t)
}

// disguise makes a running keeper seem to be of another protocol, by relaying its socket.
func disguise(t *testing.T, keeper testkit.Process, protocol int) {
	socket := filepath.Join(keeper.Args[2], "keeper.sock")
	testkit.Check(t, os.Rename(socket, socket+".real"))
	listener, err := hostfs.Listen(socket)
	testkit.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	ours, theirs := fmt.Appendf(nil, `"Protocol":%d`, wire.Protocol), fmt.Appendf(nil, `"Protocol":%d`, protocol)
	relay := func(to, from net.Conn) {
		defer to.Close()
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if _, failure := to.Write(bytes.ReplaceAll(buffer[:n], ours, theirs)); err != nil || failure != nil {
				return
			}
		}
	}
	go func() {
		for server, err := listener.Accept(); err == nil; server, err = listener.Accept() {
			if inner, err := hostfs.Dial(socket + ".real"); err != nil {
				server.Close()
			} else {
				go relay(inner, server) // so that it sees a stranger too
				go relay(server, inner)
			}
		}
	}()
}

func TestKeeperOfAnotherProtocol(t *testing.T) {
	meet := func(t *testing.T, protocol int, busy bool) (*client, testkit.Process) {
		c := connect(t, host.project(t))
		c.furnish(t)
		if busy {
			c.call(t, "bg", args{"command": "sleep 600"})
		}
		keeper := c.keeper(t)
		testkit.Check(t, c.Close())
		disguise(t, keeper, protocol)
		return connect(t, c.home), keeper
	}
	t.Run("older and idle", func(t *testing.T) {
		c, old := meet(t, wire.Protocol-1, false)
		c.stillFurnished(t)
		testkit.Check(t, testkit.AwaitEnd([]testkit.Process{old}))
	})
	for name, refusal := range map[string]struct {
		protocol int
		busy     bool
		says     string
	}{
		"older and busy": {wire.Protocol - 1, true, "older sandbox-mcp.*`sandbox-mcp stop`"},
		"newer":          {wire.Protocol + 1, false, "newer sandbox-mcp.*upgrade"},
	} {
		t.Run(name, func(t *testing.T) {
			c, keeper := meet(t, refusal.protocol, refusal.busy)
			c.refuses(t, "exec", args{"command": "true"}, refusal.says)
			equal(t, "states", c.states(t), map[string]string{"default": "running"})
			equal(t, "keeper", c.keeper(t).PID, keeper.PID)
			c.cli(t, "stop")
			c.stillFurnished(t)
		})
	}
}

func TestAFolderWithNoRecordIsCollectedUnlessItHoldsWork(t *testing.T) {
	c, dir := storedHome(t)
	for _, path := range []string{"claimed/data", "claimed/unused", "begun/waiting-1/data", "worked-in/data"} {
		testkit.Check(t, os.MkdirAll(filepath.Join(dir, "sandboxes", path), 0o700))
	}
	eventually(t, "collection", func() bool {
		c.cli(t, "prune")
		return !hostfs.Exists(dir+"/sandboxes/claimed") && !hostfs.Exists(dir+"/sandboxes/begun")
	})
	equal(t, "the folder with work stays", hostfs.Exists(dir+"/sandboxes/worked-in/data"), true)
	c.stillFurnished(t)
}
