package image

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"sandbox-mcp/internal/progress"
)

// Export writes img as a tar that is both an OCI layout and a `docker save`
// archive, as Docker's own are. Its name there is made from name.
func (s *Store) Export(ctx context.Context, img Image, name string, w io.Writer) error {
	layers := img.allLayers()
	doc, err := compose(Image{Arch: img.Arch, Config: img.Config, Layers: layers}, s.blob)
	if err != nil {
		return err
	}
	reference, manifest := ExportedName(name), digestOf(doc.rawManifest)
	saved := struct {
		Config           string
		RepoTags, Layers []string
	}{Config: blobPath(doc.manifest.Config.Digest), RepoTags: []string{reference}, Layers: []string{}}
	for _, blob := range doc.manifest.Layers {
		saved.Layers = append(saved.Layers, blobPath(blob.Digest))
	}
	savedJSON, _ := json.Marshal(saved) // plain data, as is the index
	index, _ := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{{
		MediaType: types.OCIManifestSchema1, Digest: manifest, Size: int64(len(doc.rawManifest)),
		Annotations: map[string]string{"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": reference},
	}}})

	out := layoutWriter{tar.NewWriter(w), map[string]bool{}}
	for _, file := range []struct {
		name    string
		content []byte
	}{
		{"oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)}, {"index.json", index},
		{"manifest.json", []byte("[" + string(savedJSON) + "]")},
		{blobPath(manifest), doc.rawManifest}, {saved.Config, doc.rawConfig},
	} {
		if err := out.add(file.name, int64(len(file.content)), bytes.NewReader(file.content)); err != nil {
			return err
		}
	}
	meter := progress.NewMeter(ctx, "Exporting "+name, img.Size)
	for i, layer := range layers {
		f, err := openBlob(layer, s.blob)
		if err != nil {
			return err
		}
		err = out.add(saved.Layers[i], layer.Size, verify(meter.Reader(f), "a layer", layer.Digest))
		if f.Close(); err != nil {
			return err
		}
	}
	return out.Close()
}

// ExportedName is the full name under which other tools load an export of name.
func ExportedName(name string) string {
	name, _, _ = strings.Cut(name, "@")
	parsed, err := parseReference(name)
	if err != nil { // a snapshot may have capitals
		if parsed, err = parseReference(strings.ToLower(name)); err != nil {
			return "localhost/snapshot:latest"
		}
	}
	repository := parsed.Context().RepositoryStr()
	if registry := registryOf(parsed); registry != dockerHub {
		return registry + "/" + repository + ":" + parsed.Identifier()
	}
	return "localhost/" + strings.TrimPrefix(repository, "library/") + ":" + parsed.Identifier()
}

func blobPath(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }

type layoutWriter struct {
	*tar.Writer
	written map[string]bool // a layer may be repeated
}

func (w layoutWriter) add(name string, size int64, content io.Reader) error {
	if w.written[name] {
		return nil
	}
	w.written[name] = true
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(w, content)
	return err
}
