package artifact

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sandbox-mcp/internal/wire"
)

type unfiltered struct{ io.Writer }

func (unfiltered) Close() error { return nil }

func keep(s Store, archive []byte) ([]File, error) {
	return s.Keep(bytes.NewReader(archive), func(w io.Writer) io.WriteCloser { return unfiltered{w} })
}

// archiveOf gives each file its name as its content.
func archiveOf(tb testing.TB, names ...string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range names {
		err := w.WriteHeader(&tar.Header{Name: name, Size: int64(len(name)), Format: tar.FormatGNU})
		if _, failure := io.WriteString(w, name); err != nil || failure != nil {
			tb.Fatal(err, failure)
		}
	}
	return archive.Bytes()
}

func TestArtifactsAreKeptForAWhileAndForOneProject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := Store{Dir: t.TempDir(), Project: "ours"}
		files, err := keep(s, archiveOf(t, "a b"))
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(Lifetime - time.Second)
		s.Prune()
		if _, data, err := s.Read(files[0].URI); string(data) != "a b" || len(s.List(5)) != 1 {
			t.Errorf("read %q, %v; listed %v", data, err, s.List(5))
		}
		theirs := Store{Dir: s.Dir, Project: "theirs"}
		if _, _, err := theirs.Read(files[0].URI); !errors.Is(err, fs.ErrNotExist) || theirs.List(5) != nil {
			t.Errorf("another project read with %v, and listed %v", err, theirs.List(5))
		}
		time.Sleep(2 * time.Second)
		if _, _, err := s.Read(files[0].URI); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("after its lifetime: %v", err)
		}
		if s.Prune(); s.runs() != nil {
			t.Errorf("%v is left", s.runs())
		}
	})
}

func TestTooManyFilesLeaveNothing(t *testing.T) {
	s := Store{Dir: t.TempDir()}
	if _, err := keep(s, archiveOf(t, strings.Fields(strings.Repeat("a ", wire.MaxCollectedFiles+1))...)); err == nil || s.runs() != nil {
		t.Errorf("got %v, and %v is left", err, s.runs())
	}
}

func FuzzKeep(f *testing.F) {
	f.Add(archiveOf(f, "a", "../../escaped", "/etc/escaped", "index.json", "\xff\n?#%", "a"))
	f.Add(archiveOf(f, "cut short")[:515])
	f.Fuzz(func(t *testing.T, archive []byte) {
		parent := t.TempDir()
		s := Store{Dir: parent + "/store"}
		files, err := keep(s, archive)
		if entries, _ := os.ReadDir(parent); len(entries) > 1 || err != nil && s.runs() != nil {
			t.Fatalf("%v and %v are left after %v", entries, s.runs(), err)
		}
		for _, listed := range files {
			file, data, err := s.Read(listed.URI)
			if listed.URI != "" && (err != nil || file.SHA256 != fmt.Sprintf("%x", sha256.Sum256(data))) {
				t.Errorf("%v reads as %q, %v", listed, data, err)
			}
		}
	})
}

func TestTheOldestRunGoesPastEitherLimit(t *testing.T) {
	for name, sizes := range map[string][]int64{"500 runs": make([]int64, 501), "1 GiB": {1, 1 << 29, 1 << 29}} {
		s, start := Store{Dir: t.TempDir()}, time.Now().UnixMilli()
		for i, size := range sizes {
			r := run(strconv.FormatInt(start+int64(i), 36) + "-x-" + strconv.FormatInt(size, 36))
			if err := os.Mkdir(s.path(r, ""), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		want := s.runs()[:len(sizes)-1]
		if s.Prune(); !slices.Equal(s.runs(), want) {
			t.Errorf("%s: %d of %d runs are left; want all but the oldest", name, len(s.runs()), len(sizes))
		}
	}
}
