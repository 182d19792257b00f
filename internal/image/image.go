package image

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Image describes a stored image.
type Image struct {
	Digest           string  // of the manifest: "sha256:..."
	ChainID          string  // hex; the same for all images with the same layers, however compressed
	Size             int64   // stored bytes of the layers
	Layers           []Layer // lowest first
	Env              []string
	User, WorkingDir string
	Arch             string // as in GOARCH; empty if the image does not say
}

// Layer names one layer of a stored image.
type Layer struct {
	Digest string // of the stored blob
	DiffID string // of the uncompressed tar
	Size   int64  // stored bytes
}

// errNotImage marks other things that registries hold, such as signatures and charts.
var errNotImage = errors.New("it is not a container image in the OCI or Docker v2 format")

// document is an image's manifest and config, parsed and checked.
type document struct {
	rawManifest, rawConfig []byte
	manifest               v1.Manifest
	config                 imageConfig
}

// imageConfig is the part of a config that matters here. Leaving the rest
// unparsed lets through the odd dates and types that some builders write.
type imageConfig struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Config       struct {
		Env        []string `json:",omitempty"`
		User       string   `json:",omitempty"`
		WorkingDir string   `json:",omitempty"`
	} `json:"config"`
	RootFS v1.RootFS `json:"rootfs"`
}

func parseDocument(manifest []byte, readConfig func(v1.Hash) ([]byte, error)) (*document, error) {
	d := &document{rawManifest: manifest}
	err := json.Unmarshal(manifest, &d.manifest)
	if err != nil {
		return nil, fmt.Errorf("bad manifest: %w", err)
	}
	if !d.manifest.Config.MediaType.IsConfig() {
		return nil, errNotImage
	}
	if slices.ContainsFunc(d.blobs(), notSHA256) {
		return nil, errors.New("bad manifest: a blob has no SHA-256 digest")
	}
	if d.rawConfig, err = readConfig(d.manifest.Config.Digest); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(d.rawConfig, &d.config); err != nil {
		return nil, fmt.Errorf("bad image config: %w", err)
	}
	if ids := d.config.RootFS.DiffIDs; len(ids) != len(d.manifest.Layers) || slices.ContainsFunc(ids, notSHA256) {
		return nil, fmt.Errorf("bad image config: it needs one SHA-256 diff ID for each of %d layers", len(d.manifest.Layers))
	}
	return d, nil
}

// newDocument writes the manifest for an image that came without one.
func newDocument(config []byte, layers []v1.Descriptor) (*document, error) {
	manifest, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2,
		MediaType:     types.OCIManifestSchema1,
		Config:        v1.Descriptor{MediaType: types.OCIConfigJSON, Digest: digestOf(config), Size: int64(len(config))},
		Layers:        layers,
	})
	if err != nil {
		return nil, err
	}
	return parseDocument(manifest, func(v1.Hash) ([]byte, error) { return config, nil })
}

// blobs lists all that the image is made of, with the manifest last.
func (d *document) blobs() []v1.Hash {
	var digests []v1.Hash
	for _, layer := range d.manifest.Layers {
		digests = append(digests, layer.Digest)
	}
	return append(digests, d.manifest.Config.Digest, digestOf(d.rawManifest))
}

func (d *document) image() *Image {
	img := &Image{
		Digest:     digestOf(d.rawManifest).String(),
		Env:        d.config.Config.Env,
		User:       d.config.Config.User,
		WorkingDir: d.config.Config.WorkingDir,
		Arch:       d.config.Architecture,
	}
	// Not OCI's chain ID: that of a single layer is its diff ID, so a crafted
	// layer could take the ID of another image's stack.
	var chain []byte
	for i, blob := range d.manifest.Layers {
		layer := Layer{Digest: blob.Digest.String(), DiffID: d.config.RootFS.DiffIDs[i].String(), Size: blob.Size}
		img.Layers = append(img.Layers, layer)
		img.Size += layer.Size
		chain = append(chain, layer.DiffID+"\n"...)
	}
	img.ChainID = digestOf(chain).Hex
	return img
}

func notSHA256(digest v1.Hash) bool { return digest.Algorithm != "sha256" }

func digestOf(data []byte) v1.Hash {
	sum := sha256.Sum256(data)
	return asDigest(sum[:])
}

func asDigest(sum []byte) v1.Hash { return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum)} }
