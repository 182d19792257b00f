package disk

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"sandbox-mcp/internal/testkit"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newDisk creates a disk in a folder of its own.
func newDisk(t *testing.T, size int64) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "disk")
	must(t, Create(path, size))
	return path
}

// checkFile checks that path is a private file of that size, and mostly holes.
func checkFile(t *testing.T, path string, size int64) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Size() != size || info.Mode() != 0o600 {
		t.Errorf("size %d and mode %v, want %d and -rw-------", info.Size(), info.Mode(), size)
	}
	if used := info.Sys().(*syscall.Stat_t).Blocks * 512; used > size/8 {
		t.Errorf("takes %d bytes of the host's disk", used)
	}
}

func checkEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != want {
		t.Errorf("%s holds %v (%v), want %d entries", dir, entries, err, want)
	}
}

// e2fs runs one of e2fsprogs and returns its output with single spaces.
func e2fs(t *testing.T, program string, args ...string) string {
	t.Helper()
	path, err := exec.LookPath("/sbin/" + program)
	if err != nil {
		testkit.Check(t, testkit.Need("/sbin/"+program))
	}
	out, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func TestCreate(t *testing.T) {
	for size, want := range map[int64]int64{MinSize: MinSize, MinSize + 1: MinSize + mib, 20 << 30: 20 << 30, MaxSize: MaxSize} {
		path := newDisk(t, size)
		checkFile(t, path, want)
		checkEntries(t, filepath.Dir(path), 1)
		e2fs(t, "e2fsck", "-fn", path)
	}
}

func TestFileSystemShape(t *testing.T) {
	header := e2fs(t, "dumpe2fs", "-h", newDisk(t, MinSize))
	for _, want := range []string{
		"has_journal", "meta_bg", "uninit_bg", "ext_attr", "filetype",
		"Block size: 4096 ", "Block count: 65536 ", "Reserved block count: 0 ", "Inode count: 32768 ",
	} {
		if !strings.Contains(header, want) {
			t.Errorf("no %q in %s", want, header)
		}
	}
}

func TestCreateRefusesSize(t *testing.T) {
	dir := t.TempDir()
	for _, size := range []int64{-1, 0, MinSize - 1, MaxSize + 1, 1<<63 - 1} {
		if err := Create(filepath.Join(dir, "disk"), size); err == nil || !strings.Contains(err.Error(), "256 MiB to 1 TiB") {
			t.Errorf("size %d: got %v, want an error with the range", size, err)
		}
	}
	checkEntries(t, dir, 0)
}

func TestGrow(t *testing.T) {
	path := newDisk(t, MinSize)
	for _, size := range []int64{1<<30 - 1, 512 * mib, 0} {
		must(t, Grow(path, size))
		checkFile(t, path, 1<<30)
	}
	if err := Grow(path, MaxSize+1); err == nil {
		t.Error("grew past the largest size")
	}
	if err := Grow(path+"-missing", MinSize); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing disk: got %v", err)
	}
	e2fs(t, "e2fsck", "-fn", path)
}

func TestCloneIsSparseAndSeparate(t *testing.T) {
	src, dst := newDisk(t, 20<<30), newDisk(t, MinSize)
	must(t, Clone(src, dst))
	must(t, os.Truncate(src, 0))
	checkFile(t, dst, 20<<30)
	checkEntries(t, filepath.Dir(dst), 1)
	e2fs(t, "e2fsck", "-fn", dst)
}

func TestCloneKeepsContent(t *testing.T) {
	dir := t.TempDir()
	src, dst := filepath.Join(dir, "src"), filepath.Join(dir, "dst")
	rapid.Check(t, func(t *rapid.T) {
		f, err := os.Create(src)
		must(t, err)
		defer f.Close()
		must(t, f.Truncate(rapid.Int64Range(0, mib).Draw(t, "size")))
		for _, offset := range rapid.SliceOfN(rapid.Int64Range(0, mib), 0, 6).Draw(t, "offsets") {
			_, err := f.WriteAt(bytes.Repeat([]byte("data"), rapid.IntRange(1, 4000).Draw(t, "length")), offset)
			must(t, err)
		}
		must(t, Clone(src, dst))
		want, err := os.ReadFile(src)
		must(t, err)
		if got, err := os.ReadFile(dst); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("the clone differs (%v)", err)
		}
	})
}

func TestFailedCloneLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	occupied := filepath.Join(dir, "occupied")
	must(t, os.Mkdir(occupied, 0o700))
	for src, dst := range map[string]string{
		filepath.Join(dir, "missing"): filepath.Join(dir, "disk"),
		newDisk(t, MinSize):           occupied,
	} {
		if err := Clone(src, dst); err == nil {
			t.Errorf("cloned %s to %s", src, dst)
		}
		checkEntries(t, dir, 1)
	}
}

func BenchmarkCreate(b *testing.B) {
	path := filepath.Join(b.TempDir(), "disk")
	for b.Loop() {
		must(b, Create(path, 20<<30))
		must(b, os.Remove(path))
	}
}
