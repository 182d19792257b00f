package tree

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDir(t testing.TB, path string) Dir {
	f, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return Dir(f.Fd())
}

func file(path string, size int) Entry {
	return Entry{Path: path, State: State{Kind: File, Mode: 0o644, Size: int64(size)}}
}

// encode gives each file as many x's as its size.
func encode(t testing.TB, entries ...Entry) []byte {
	var stream bytes.Buffer
	w := NewWriter(&stream)
	for _, e := range entries {
		if e.Kind == File {
			must(t, w.SendFile(&e, strings.NewReader(strings.Repeat("x", int(e.Size)))))
		} else {
			must(t, w.Describe(&e))
		}
	}
	must(t, w.Flush())
	return stream.Bytes()
}

func receive(root Dir, stream []byte, limit int64) error {
	r, receiver := NewReader(bytes.NewReader(stream), limit), Receiver{Root: root, Hash: true, Spelling: true}
	defer receiver.Close()
	return r.Each(func(e *Entry) error {
		if e.Kind != Omitted {
			_ = receiver.Put(e, r)
		}
		return nil
	})
}

func TestAStreamIsCutOff(t *testing.T) {
	setuid := file("a", 1)
	setuid.Mode = 0o4755
	for name, entries := range map[string][]Entry{
		"parent": {file("../a", 1)}, "inner parent": {file("a/../../b", 1)}, "absolute": {file("/a", 1)}, "NUL": {file("a\x00", 1)},
		"empty": {file("", 1)}, "deep": {file(strings.Repeat("a/", MaxDepth+1)+"a", 1)}, "setuid": {setuid}, "too much": {file("a", 101)},
		"device": {{Path: "a", State: State{Kind: Omitted + 1}}},
	} {
		dir := t.TempDir()
		err := receive(openDir(t, dir), encode(t, entries...), 100)
		if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 {
			t.Errorf("%s: error %v, and %v written", name, err, left)
		}
	}
}

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	for _, size := range []int{10, 3 * ChunkSize} {
		var shrunk bytes.Buffer
		w := NewWriter(&shrunk)
		must(t, errors.Join(w.SendFile(new(file("f", size)), iotest.TimeoutReader(iotest.OneByteReader(strings.NewReader("xx")))), w.Flush()))
		wrong := file("f", size)
		wrong.Digest = sha256.Sum256(nil)
		whole := encode(t, file("f", size))
		for name, stream := range map[string][]byte{
			"cut": whole[:len(whole)-5], "no end": whole[:len(whole)-1], "shrunk": shrunk.Bytes(), "another digest": encode(t, wrong),
		} {
			dir := t.TempDir()
			must(t, os.WriteFile(dir+"/f", []byte("old"), 0o644))
			_ = receive(openDir(t, dir), stream, 1<<30)
			left, _ := os.ReadDir(dir)
			if content, _ := os.ReadFile(dir + "/f"); string(content) != "old" || len(left) != 1 {
				t.Errorf("%s, %d bytes: the file has %d bytes, beside %v", name, size, len(content), left)
			}
		}
	}
}

// A case-blind disk finds a file under a name that its folder does not list. Few Linux kernels have one, so this asks that question alone.
func TestANameThatTheDiskConfusesIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/README", nil, 0o644))
	r := Receiver{Root: openDir(t, dir), Spelling: true}
	if err := r.checkSpelling(r.Root, "README"); err != nil {
		t.Errorf("the listed name: %v", err)
	}
	if err := r.checkSpelling(r.Root, "readme"); !errors.Is(err, ErrCollision) {
		t.Errorf("another spelling: %v", err)
	}
}

func FuzzReceive(f *testing.F) {
	link := func(path, target string) Entry { return Entry{Path: path, State: State{Kind: Link, Target: target}} }
	folder := Entry{Path: "l", State: State{Kind: Folder, Mode: 0o700}}
	f.Add(encode(f, link("l", ".."), file("l/victim", 3), folder, Entry{Path: "l/victim"}))
	f.Add(encode(f, folder, Entry{Path: "l"}, link("l", ".."), file("l/new", 1)))
	f.Add(encode(f, link("l", "../victim"), file("l", 3), file("d/e/f", 0)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		outside := t.TempDir()
		root, victim := filepath.Join(outside, "root"), filepath.Join(outside, "victim")
		must(t, errors.Join(os.Mkdir(root, 0o755), os.WriteFile(victim, []byte("safe"), 0o644), os.Chmod(outside, 0o755)))
		_ = receive(openDir(t, root), stream, 1<<20)
		names, _ := openDir(t, outside).Names()
		content, _ := os.ReadFile(victim)
		if info, _ := os.Stat(outside); string(content) != "safe" || !slices.Equal(names, []string{"root", "victim"}) || info.Mode().Perm() != 0o755 {
			t.Errorf("outside the root: %v, %q, %v", names, content, info.Mode())
		}
	})
}

// Allocations stand in for time: each listing of a folder allocates all its names.
func TestReceivingManyFoldersTakesLinearWork(t *testing.T) {
	perFolder := func(count int) float64 {
		var entries []Entry
		for i := range count {
			name := strconv.Itoa(i)
			entries = append(entries, Entry{Path: name, State: State{Kind: Folder, Mode: 0o755}}, file(name+"/sub/file", 1))
		}
		stream := encode(t, entries...)
		return testing.AllocsPerRun(1, func() {
			root := openDir(t, t.TempDir())
			must(t, receive(root, stream, 1<<20))
			must(t, receive(root, stream, 1<<20)) // now they all exist
		}) / float64(count)
	}
	if few, many := perFolder(10), perFolder(100); many > 2*few {
		t.Errorf("a folder costs %.0f allocations among 10, and %.0f among 100", few, many)
	}
}
