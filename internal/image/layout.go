package image

import (
	"bytes"
	"context"
	"io"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// layout is a source in an OCI image layout.
type layout struct{ open opener }

func (l layout) manifest(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	return l.blob(ctx, digest)
}

func (l layout) blob(_ context.Context, digest v1.Hash) (io.ReadCloser, error) {
	return l.open(path.Join("blobs", digest.Algorithm, digest.Hex))
}

func (im importer) fromLayout(ctx context.Context, open opener) (*document, error) {
	index, err := open.readJSON("index.json")
	if err != nil {
		return nil, err
	}
	entries, err := indexEntries(index)
	if err != nil {
		return nil, err
	}
	src := layout{open}
	docs, err := resolver{src: src, arch: im.arch}.resolveEach(ctx, entries)
	if err != nil {
		return nil, err
	}
	// One image is listed once for each of its tags.
	docs = slices.CompactFunc(docs, func(a, b *document) bool { return bytes.Equal(a.rawManifest, b.rawManifest) })
	if len(docs) > 1 {
		return nil, severalImages(len(docs))
	}
	return docs[0], im.fetchLayers(ctx, src, docs[0], im.step+": layers")
}
