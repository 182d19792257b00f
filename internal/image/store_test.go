package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func keeping(digests ...string) func() (Roots, error) {
	return func() (Roots, error) { return Roots{Images: digests}, nil }
}

func TestCollectKeepsSharedLayers(t *testing.T) {
	s := Open(t.TempDir())
	kept := must(s.Import(t.Context(), layoutOf(t, imageOf("amd64", "base", "kept")), "amd64"))
	size := storedBytes(s)
	gone := must(s.Import(t.Context(), layoutOf(t, imageOf("amd64", "base", "gone")), "amd64"))
	abandonStage(t, s)
	want := storedBytes(s) - size

	_, err := s.Collect(t.Context(), func() (Roots, error) { return Roots{}, errors.New("no names") })
	wantError(t, err, "no names")
	freed, err := s.Collect(t.Context(), keeping(kept.Digest, digestOf(nil).String()))
	check(t, err)
	if freed != want || storedBytes(s) != size {
		t.Errorf("freed %d and left %d, want %d and %d", freed, storedBytes(s), want, size)
	}
	wantLayers(t, s, kept, "base", "kept")
	if _, err := s.Get(gone.Digest); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
}

func TestCollectWaitsForHold(t *testing.T) {
	s := Open(filepath.Join(t.TempDir(), "new"))
	hold := must(s.Hold(t.Context()))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Collect(ctx, keeping()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
	check(t, hold.Close())
	_, err := s.Collect(t.Context(), keeping())
	check(t, err)
}

func TestNextImportDropsWhatAKilledOneLeft(t *testing.T) {
	s := Open(t.TempDir())
	abandonStage(t, s)
	must(s.Import(t.Context(), tempFile(t, layerTar("a")), "amd64"))
	if left := must(os.ReadDir(s.partialDir())); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestLayerMustMatchItsDiffID(t *testing.T) {
	s := Open(t.TempDir())
	honest := must(s.Import(t.Context(), tempFile(t, layerTar("honest")), "amd64"))
	liar := must(s.Import(t.Context(), tempFile(t, tarOf(map[string]string{
		"manifest.json": `[{"Config": "c.json", "Layers": ["layer.tar"]}]`,
		"c.json":        `{"rootfs": {"diff_ids": ["` + honest.Layers[0].DiffID + `"]}}`,
		"layer.tar":     string(layerTar("other")),
	})), "amd64"))
	if liar.ChainID != honest.ChainID {
		t.Fatal("the same diff IDs give different chain IDs")
	}
	_, err := readLayer(s, liar.Layers[0])
	wantError(t, err, "the image is damaged")
}

func TestBadManifests(t *testing.T) {
	config := `"config": {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": "` + digestOf(nil).String() + `"}`
	for manifest, want := range map[string]string{
		`<html>`:                           "bad manifest",
		`{"schemaVersion": 1}`:             "not a container image",
		`{` + config + `, "layers": [{}]}`: "no SHA-256 digest",
		`{` + config + `, "layers": [{"digest": "` + digestOf(nil).String() + `"}]}`: "diff ID for each of 1 layers",
	} {
		_, err := parseDocument([]byte(manifest), func(v1.Hash) ([]byte, error) { return []byte("{}"), nil })
		wantError(t, err, want)
	}
}

func abandonStage(t *testing.T, s *Store) {
	t.Helper()
	dir := filepath.Join(s.partialDir(), "killed")
	check(t, os.MkdirAll(dir, 0o700))
	check(t, os.WriteFile(dir+".lock", nil, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "blob"), []byte("half"), 0o600))
}

func storedBytes(s *Store) (n int64) {
	for _, content := range filesIn(s.dir) {
		n += int64(len(content))
	}
	return n
}
