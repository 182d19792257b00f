package image

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"
	"testing/iotest"
)

func searchable(t testing.TB, files ...string) []byte {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for i := 0; i < len(files); i += 2 {
		if err := w.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))}); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write([]byte(files[i+1])) // to memory
	}
	_ = w.Close()
	return layer.Bytes()
}

func TestSearch(t *testing.T) {
	values := []string{"absent", "needle"}
	for _, c := range []struct {
		files []string
		file  string
		found int
	}{
		{[]string{"a", "need", "b", "le"}, "b", -1},
		{[]string{"a", "", "b", strings.Repeat("x", 8189) + "needle", "c", ""}, "b", 1},
		{[]string{"a", "", "needle.txt", ""}, "needle.txt", 1},
		{[]string{"last", "needle"}, "last", 1},
	} {
		file, found, err := Search(iotest.HalfReader(bytes.NewReader(searchable(t, c.files...))), values)
		if file != c.file || found != c.found || err != nil {
			t.Errorf("%.30q: got %q, %d, %v", c.files, file, found, err)
		}
	}
}

// Whatever a guest sends, a value in it is found or the layer is refused.
func FuzzSearch(f *testing.F) {
	f.Add(searchable(f, "a", "needle"))
	f.Add(append(searchable(f, "a", ""), "needle"...))
	f.Fuzz(func(t *testing.T, layer []byte) {
		if _, found, err := Search(bytes.NewReader(layer), []string{"needle"}); err == nil && bytes.Contains(layer, []byte("needle")) != (found == 0) {
			t.Errorf("found is %d", found)
		}
	})
}
