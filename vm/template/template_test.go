package template

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"sandbox-mcp/internal/hostfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// build makes the template, which must be missing, with one disk.
func build(t *testing.T, key Key) {
	t.Helper()
	found, draft := key.Open(t.Context())
	if found != nil || draft == nil {
		t.Fatalf("want a draft, got %v and %v", found, draft)
	}
	defer draft.Close()
	_, err := draft.Memory.WriteString("memory")
	must(t, errors.Join(err, os.WriteFile(filepath.Join(draft.Dir, "disk"), []byte("disk"), 0o600), draft.Commit()))
}

func use(t *testing.T, key Key) *Template {
	t.Helper()
	found, draft := key.Open(t.Context())
	if found == nil {
		t.Fatalf("want the template, got the draft %v", draft)
	}
	return found
}

// rewrite changes a file's content, and neither its size nor its modification time.
func rewrite(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	time.Sleep(20 * time.Millisecond) // a tick of the file system's clock
	return errors.Join(os.WriteFile(path, make([]byte, info.Size()), 0), os.Chtimes(path, time.Time{}, info.ModTime()))
}

func TestDamageDropsATemplate(t *testing.T) {
	key := Key{Store: In(t.TempDir())}
	build(t, key)
	for _, file := range []string{memoryFile, "disk", manifestFile} {
		for _, damage := range []func(string) error{rewrite, os.Remove, func(path string) error { return os.Truncate(path, 1) }} {
			use(t, key).Close()
			must(t, damage(filepath.Join(key.dir(), file)))
			build(t, key)
		}
	}
}

func TestAChangedKernelMakesATemplateStale(t *testing.T) {
	store, kernel := In(t.TempDir()), filepath.Join(t.TempDir(), "kernel")
	must(t, os.WriteFile(kernel, []byte("old"), 0o600))
	old := Key{Store: store}.With("", kernel)
	build(t, old)
	must(t, rewrite(kernel))
	build(t, Key{Store: store}.With("", kernel))
	if hostfs.Exists(old.dir()) {
		t.Error("the stale template is still there")
	}
}

func TestARejectedTemplateIsNotMadeAgainAtOnce(t *testing.T) {
	key := Key{Store: In(t.TempDir())}
	build(t, key)
	found := use(t, key)
	found.Reject()
	found.Close()
	key.Store.Collect(0)
	if found, draft := key.Open(t.Context()); found != nil || draft != nil {
		t.Fatalf("got %v and %v", found, draft)
	}
	must(t, os.Chtimes(key.dir()+".rejected", time.Time{}, time.Now().Add(-rejectionTime)))
	build(t, key)
}

func TestOneProcessMakesATemplate(t *testing.T) {
	key := Key{Store: In(t.TempDir())}
	_, draft := key.Open(t.Context())
	defer draft.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if found, second := key.Open(ctx); found != nil || second != nil {
		t.Errorf("got %v and %v", found, second)
	}
}

func TestCollect(t *testing.T) {
	store := In(t.TempDir())
	key := func(n int) Key { return Key{Store: store}.With(fmt.Sprint(n)) }
	build(t, key(0))
	inUse := use(t, key(0))
	for n := 1; n < 2*maxKept; n++ {
		build(t, key(n))
		must(t, os.Chtimes(key(n).dir(), time.Time{}, time.Now().Add(time.Duration(n-100)*time.Minute)))
	}
	must(t, os.Chtimes(key(0).dir(), time.Time{}, time.Now().Add(-2*MaxIdle)))
	_, making := key(-1).Open(t.Context())
	abandoned := key(-2).dir() + ".partial-1"
	must(t, os.Mkdir(abandoned, 0o700))

	store.Collect(MaxIdle)
	for path, want := range map[string]bool{
		key(0).dir(): true, key(1).dir(): false, key(2*maxKept - 1).dir(): true, making.Dir: true, abandoned: false,
	} {
		if hostfs.Exists(path) != want {
			t.Errorf("%s exists: want %t", path, want)
		}
	}
	inUse.Close()
	making.Close()
	freed := store.Collect(0)
	if left, _ := os.ReadDir(string(store)); len(left) > 0 || freed == 0 {
		t.Errorf("freed %d bytes and left %v", freed, left)
	}
}
