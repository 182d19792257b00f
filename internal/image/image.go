package image

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Image describes a stored image.
type Image struct {
	Digest  string // of the manifest: "sha256:..."
	ChainID string // hex; the same for all images with the same Layers, however compressed
	Size    int64  // stored bytes of all the layers
	Arch    string // as in GOARCH; empty if the image does not say
	v1.Config

	// Layers, lowest first, are unpacked once for all the image's sandboxes.
	Layers []Layer
	// OnHost says that the host's system folders take their place.
	OnHost bool
	// Seed follows, and goes into each sandbox's own system volume. So restoring
	// a snapshot costs as much as its changes, whatever the size of its base.
	Seed []Layer
	// Workspace is a snapshot's last layer, if it has /workspace.
	Workspace *Layer
}

// The annotations of images that are made here. They never leave the store.
const (
	baseKey       = "sandbox-mcp.base" // of a manifest
	hostBase      = "host"
	roleKey       = "sandbox-mcp.role" // of a layer
	seedRole      = "seed"
	workspaceRole = "workspace"
)

// Portable reports whether the image means the same to any OCI tool.
func (img *Image) Portable() bool { return !img.OnHost && img.Seed == nil && img.Workspace == nil }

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
// unparsed lets through the odd dates that some builders write.
type imageConfig struct {
	OS           string    `json:"os"`
	Architecture string    `json:"architecture"`
	Config       v1.Config `json:"config"`
	RootFS       v1.RootFS `json:"rootfs"`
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
	if err := json.Unmarshal(d.rawConfig, &d.config); err != nil && !isOddSetting(err) {
		return nil, fmt.Errorf("bad image config: %w", err)
	}
	if ids := d.config.RootFS.DiffIDs; len(ids) != len(d.manifest.Layers) || slices.ContainsFunc(ids, notSHA256) {
		return nil, fmt.Errorf("bad image config: it needs one SHA-256 diff ID for each of %d layers", len(d.manifest.Layers))
	}
	return d, nil
}

// isOddSetting reports whether err is only about a setting that no sandbox
// uses, such as Cmd, which some builders give another type.
func isOddSetting(err error) bool {
	var mistyped *json.UnmarshalTypeError
	return errors.As(err, &mistyped) && strings.HasPrefix(mistyped.Field, "config.") &&
		mistyped.Field != "config.Env" && mistyped.Field != "config.User"
}

// newDocument writes the manifest for an image that is made here, or came without one.
func newDocument(config []byte, layers []v1.Descriptor, annotations map[string]string) (*document, error) {
	manifest, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2,
		MediaType:     types.OCIManifestSchema1,
		Config:        v1.Descriptor{MediaType: types.OCIConfigJSON, Digest: digestOf(config), Size: int64(len(config))},
		Layers:        layers,
		Annotations:   annotations,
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
		Digest: digestOf(d.rawManifest).String(), Arch: d.config.Architecture, Config: d.config.Config,
		OnHost: d.manifest.Annotations[baseKey] == hostBase,
	}
	for i, blob := range d.manifest.Layers {
		layer := Layer{Digest: blob.Digest.String(), DiffID: d.config.RootFS.DiffIDs[i].String(), Size: blob.Size}
		img.Size += layer.Size
		switch blob.Annotations[roleKey] {
		case seedRole:
			img.Seed = append(img.Seed, layer)
		case workspaceRole:
			img.Workspace = &layer
		default:
			img.Layers = append(img.Layers, layer)
		}
	}
	img.ChainID = ChainID(img.Layers)
	return img
}

// ChainID identifies the files that a stack of layers makes. It is not OCI's
// chain ID: that of a single layer is its diff ID, so a crafted layer could
// take the ID of another image's stack.
func ChainID(layers []Layer) string {
	var chain []byte
	for _, layer := range layers {
		chain = append(chain, layer.DiffID+"\n"...)
	}
	return digestOf(chain).Hex
}

func notSHA256(digest v1.Hash) bool { return digest.Algorithm != "sha256" }

func digestOf(data []byte) v1.Hash {
	sum := sha256.Sum256(data)
	return asDigest(sum[:])
}

func asDigest(sum []byte) v1.Hash { return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum)} }
