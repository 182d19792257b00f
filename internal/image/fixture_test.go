package image

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must unwraps a result that only a broken fixture would fail to give.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// tarOf packs files by name. Content that starts with "-> " makes a symbolic link.
func tarOf(files map[string]string) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content := files[name]
		header := &tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			header, content = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}, ""
		}
		must(0, w.WriteHeader(header))
		must(io.WriteString(w, content))
	}
	must(0, w.Close())
	return buf.Bytes()
}

func layerTar(content string) []byte { return tarOf(map[string]string{"file": content}) }

// imageOf has a layer for each of contents.
func imageOf(arch string, contents ...string) v1.Image {
	img := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"A=b"}, User: "app", WorkingDir: "/srv"},
	}))
	for _, content := range contents {
		layer := must(tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(layerTar(content))), nil
		}))
		img = must(mutate.AppendLayers(img, layer))
	}
	return img
}

// indexOf has an image for each architecture, whose one layer holds that name.
func indexOf(archs ...string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, arch := range archs {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        imageOf(arch, arch),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	return index
}

func readLayer(s *Store, l Layer) ([]byte, error) {
	r, err := s.OpenLayer(l)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// wantLayers checks the stored image against the contents given to imageOf.
func wantLayers(t *testing.T, s *Store, img *Image, contents ...string) {
	t.Helper()
	stored, err := s.Get(img.Digest)
	check(t, err)
	if len(stored.Layers) != len(contents) {
		t.Fatalf("got %d layers, want %d", len(stored.Layers), len(contents))
	}
	for i, layer := range stored.Layers {
		got, err := readLayer(s, layer)
		check(t, err)
		if !bytes.Equal(got, layerTar(contents[i])) {
			t.Errorf("layer %d does not hold %.20q", i, contents[i])
		}
	}
}

// filesIn returns the content of every file below dir, by relative name.
func filesIn(dir string) map[string]string {
	files := map[string]string{}
	must(0, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return files
}

func wantEmpty(t *testing.T, s *Store) {
	t.Helper()
	for name := range filesIn(s.dir) {
		if name != "lock" {
			t.Errorf("%s is left in the store", name)
		}
	}
}

func tempFile(t *testing.T, content []byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "input")
	check(t, os.WriteFile(file, content, 0o600))
	return file
}
