package image

import (
	"encoding/json"
	"io"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/hostfs"
)

// Draft gathers the layers of an image that is made here. What has been neither
// kept nor committed goes when it is closed. Have a Hold for as long.
type Draft struct{ stage *stage }

// NewDraft returns an empty draft.
func (s *Store) NewDraft() (*Draft, error) {
	st, err := s.newStage()
	return &Draft{st}, err
}

// Close ends the draft.
func (d *Draft) Close() { d.stage.close() }

// AddLayer takes an uncompressed tar. It stays so, since compressing would take ten times as long.
func (d *Draft) AddLayer(tar io.Reader) (Layer, error) {
	blob, err := d.stage.put(tar)
	return Layer{Digest: blob.Digest.String(), DiffID: blob.Digest.String(), Size: blob.Size}, err
}

func (d *Draft) locate(digest v1.Hash) string {
	if staged := d.stage.blob(digest); hostfs.Exists(staged) {
		return staged
	}
	return d.stage.store.blob(digest)
}

// OpenLayer is Store.OpenLayer that also finds the draft's own.
func (d *Draft) OpenLayer(l Layer) (io.ReadCloser, error) { return openLayer(l, d.locate) }

// OpenBlob returns a layer's bytes as they were added.
func (d *Draft) OpenBlob(l Layer) (*os.File, error) { return openBlob(l, d.locate) }

// Keep moves a layer into the store, where it stays while Collect's roots name it.
func (d *Draft) Keep(l Layer) error {
	digest, err := v1.NewHash(l.Digest)
	if err != nil {
		return err
	}
	return d.stage.keep([]v1.Hash{digest})
}

// Commit stores the image that has img's layers and settings. The same ones always give the same digest.
func (d *Draft) Commit(img Image) (*Image, error) {
	doc, err := compose(img, d.locate)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(doc.blobs(), func(blob v1.Hash) bool { return !hostfs.Exists(d.stage.store.blob(blob)) }) {
		return doc.image(), nil
	}
	return doc.image(), d.stage.commit(doc)
}

// compose writes an image's manifest and config, with OCI's media types whatever its base had.
func compose(img Image, locate func(v1.Hash) string) (*document, error) {
	config := imageConfig{OS: "linux", Architecture: img.Arch, Config: img.Config, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{}}}
	blobs := []v1.Descriptor{}
	for i, layer := range img.allLayers() {
		blob, err := describeLayer(layer, locate)
		if err != nil {
			return nil, err
		}
		if i >= len(img.Layers)+len(img.Seed) {
			blob.Annotations = map[string]string{roleKey: workspaceRole}
		} else if i >= len(img.Layers) {
			blob.Annotations = map[string]string{roleKey: seedRole}
		}
		diffID, err := v1.NewHash(layer.DiffID)
		if err != nil {
			return nil, err
		}
		blobs, config.RootFS.DiffIDs = append(blobs, blob), append(config.RootFS.DiffIDs, diffID)
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	var annotations map[string]string
	if img.OnHost {
		annotations = map[string]string{baseKey: hostBase}
	}
	return newDocument(encoded, blobs, annotations)
}

func (img *Image) allLayers() []Layer {
	all := slices.Concat(img.Layers, img.Seed)
	if img.Workspace != nil {
		all = append(all, *img.Workspace)
	}
	return all
}

func describeLayer(l Layer, locate func(v1.Hash) string) (blob v1.Descriptor, err error) {
	f, err := openBlob(l, locate)
	if err != nil {
		return blob, err
	}
	defer f.Close()
	head := make([]byte, len(zstdMagic))
	_, _ = io.ReadFull(f, head) // a shorter one is not compressed
	blob.MediaType, blob.Size = layerType(head), l.Size
	blob.Digest, err = v1.NewHash(l.Digest)
	return blob, err
}
