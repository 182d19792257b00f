package state

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// What every fixture holds. A fixture is written once, by the release that brings its format.
var (
	storedSandboxes = []Sandbox{
		{Key: Key{"/project", "kept"}, ID: "b", Driver: "container", Destroyed: true},
		{
			Key: Key{"/project", "web"}, ID: "a", Driver: "qemu", Image: "node:22", Digest: "sha256:01",
			Created: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC), CPUs: 2, Memory: 1 << 30, Forwards: []Forward{{Port: 80, HostPort: 8080}},
		},
		{Key: Key{"/project2", "web"}, ID: "c", Driver: "container", Image: "host"},
	}
	storedImage = Image{Key: Key{Name: "node:22"}, Digest: "sha256:01", Size: 42}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openFixture(t *testing.T, format int) *Store {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(fmt.Sprintf("../testdata/state/format-%d", format))))
	return Open(dir)
}

func TestEveryFormatOpens(t *testing.T) {
	for format := 1; format <= Format; format++ {
		s := openFixture(t, format)
		for project, want := range map[string][]Sandbox{"": storedSandboxes, "/project": storedSandboxes[:2], "/proj": nil} {
			got, err := Sandboxes.List(t.Context(), s, project)
			check(t, err)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("format %d, project %q (-want +got):\n%s", format, project, diff)
			}
		}
		if got, err := Images.Read(t.Context(), s, storedImage.Key); got != storedImage {
			t.Errorf("format %d has the image %+v (%v)", format, got, err)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := openFixture(t, Format)
	check(t, s.Update(t.Context(), func(tx Tx) error {
		return tx.apply(change{string(metaBucket), formatKey, []byte(strconv.Itoa(Format + 1))})
	}))
	_, readErr := Images.Read(t.Context(), s, storedImage.Key)
	for _, err := range []error{readErr, Images.Write(t.Context(), s, storedImage)} {
		if err == nil || !strings.Contains(err.Error(), "upgrade sandbox-mcp") {
			t.Errorf("got %v", err)
		}
	}
}

func TestReadingCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	_, err := Images.Read(t.Context(), Open(dir), storedImage.Key)
	if entries, _ := os.ReadDir(dir); !errors.Is(err, ErrNotFound) || len(entries) > 0 {
		t.Errorf("got %v, and left %v", err, entries)
	}
}

func TestPeersLoseNoChange(t *testing.T) {
	const peers = 8
	s := openFixture(t, Format)
	var all sync.WaitGroup
	for range peers {
		all.Go(func() {
			if err := Images.Change(t.Context(), s, storedImage.Key, func(i *Image) { i.Size++ }); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got, err := Images.Read(t.Context(), s, storedImage.Key); got.Size != storedImage.Size+peers {
		t.Errorf("got %+v (%v)", got, err)
	}
}

func TestAnUpdateThatChangesNothingWritesNothing(t *testing.T) {
	s := Open(t.TempDir())
	check(t, Images.Write(t.Context(), s, storedImage))
	before, err := os.ReadFile(s.path)
	check(t, err)
	check(t, s.Update(t.Context(), func(Tx) error { return nil }))
	after, err := os.ReadFile(s.path)
	check(t, err)
	if !bytes.Equal(before, after) {
		t.Error("the state file was written")
	}
}
