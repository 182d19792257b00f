package hostfs

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLocks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "lock")
	expect := func(when string, held, exclusively bool) {
		t.Helper()
		if h, e := Held(path), HeldExclusively(path); h != held || e != exclusively {
			t.Fatalf("%s: held %t, exclusively %t", when, h, e)
		}
	}
	if expect("at first", false, false); Exists(path) {
		t.Error("looking made the file")
	}
	first, err := LockShared(t.Context(), path)
	check(t, err)
	second, err := LockShared(t.Context(), path)
	check(t, err)
	first.Close()
	expect("shared", true, false)
	if _, err := TryLock(path); !errors.Is(err, ErrLocked) {
		t.Errorf("TryLock gave %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Lock(cancelled, path); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait gave %v", err)
	}
	go second.Close()
	only, err := Lock(t.Context(), path)
	check(t, err)
	defer only.Close()
	expect("exclusive", true, true)
}

func TestBuildOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "built")
	failure := errors.New("failed")
	if err := BuildOnce(t.Context(), dir, func(string) error { return failure }); !errors.Is(err, failure) || Exists(dir) || Exists(dir+".partial") {
		t.Fatalf("a failed build gave %v, or left a folder", err)
	}
	check(t, os.MkdirAll(dir+".partial/stale", 0o700)) // as a killed builder leaves it
	var builds atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			err := BuildOnce(t.Context(), dir, func(scratch string) error {
				builds.Add(1)
				return WriteFile(scratch+"/file", nil)
			})
			if err != nil || !Exists(dir+"/file") || Exists(dir+"/stale") {
				t.Errorf("the folder is not what was built (%v)", err)
			}
		})
	}
	if all.Wait(); builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	check(t, WriteFile(dir+"/file", []byte("old")))
	err := WriteFrom(dir+"/file", io.MultiReader(strings.NewReader("new"), iotest.ErrReader(io.ErrClosedPipe)))
	content, _ := os.ReadFile(dir + "/file")
	if entries, _ := os.ReadDir(dir); !errors.Is(err, io.ErrClosedPipe) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("got %v, and left %q among %v", err, content, entries)
	}
}

func TestASocketAtALongPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("long ", 40), "socket")
	check(t, os.Mkdir(filepath.Dir(path), 0o700))
	for range 2 { // the second takes the place of what the first leaves
		l, err := Listen(path)
		check(t, err)
		c, err := Dial(path)
		check(t, err)
		c.Close()
		l.Close()
		if _, err := Dial(path); err == nil || !Exists(path) {
			t.Fatalf("after Close, dialling gives %v, and the file exists: %t", err, Exists(path))
		}
	}
}
