package kernel

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestUnusedSparesTheLastUsed(t *testing.T) {
	cache := t.TempDir()
	dir := func(name string) string { return filepath.Join(cache, "kernel", name) }
	for name, hours := range map[string]int{"amd64-old": 9, "amd64-again": 9, "amd64-recent": 1, "arm64-only": 9, "amd64-next.partial": 9} {
		if err := errors.Join(os.MkdirAll(dir(name), 0o700), os.Chtimes(dir(name), time.Time{}, time.Now().Add(-time.Duration(hours)*time.Hour))); err != nil {
			t.Fatal(err)
		}
	}
	markUsed(dir("amd64-again"))
	if got := Unused(cache, 2*time.Hour); !slices.Equal(got, []string{dir("amd64-old")}) {
		t.Errorf("got %v", got)
	}
}
