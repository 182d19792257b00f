package tree

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

func asItIs(int) error { return nil }

func holdsOnly(t *testing.T, dir, name, content string) {
	t.Helper()
	names, err := openDir(t, dir).Names()
	must(t, err)
	got, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	if !slices.Equal(names, []string{name}) || string(got) != content {
		t.Errorf("the folder has %q, and %s has %q", names, name, got)
	}
}

func TestARepeatedWriteRemovesWhatAKillLeft(t *testing.T) {
	dir, killed := t.TempDir(), errors.New("killed before the rename")
	err := openDir(t, dir).renameOver("f", func(staged string) error {
		must(t, os.WriteFile(filepath.Join(dir, staged), []byte("first"), 0o600))
		return killed
	})
	if names, _ := openDir(t, dir).Names(); !errors.Is(err, killed) || len(names) != 1 {
		t.Fatalf("the first write left %q: %v", names, err)
	}
	must(t, openDir(t, dir).Replace("f", []byte("second"), asItIs))
	holdsOnly(t, dir, "f", "second")
}

func TestOneFileIsReplacedInParallel(t *testing.T) {
	dir := t.TempDir()
	d := openDir(t, dir)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 100 {
				if err := d.Replace("f", []byte("whole"), asItIs); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
	holdsOnly(t, dir, "f", "whole")
}
