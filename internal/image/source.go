package image

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"sandbox-mcp/internal/progress"
)

const (
	maxJSONSize    = 16 << 20
	parallelLayers = 4
)

// source is a registry or an OCI layout. Nothing that it returns is trusted
// until its digest is checked.
type source interface {
	manifest(context.Context, v1.Hash) (io.ReadCloser, error)
	blob(context.Context, v1.Hash) (io.ReadCloser, error)
}

// fetchJSON reads a manifest or config through one of a source's methods.
func fetchJSON(ctx context.Context, open func(context.Context, v1.Hash) (io.ReadCloser, error), digest v1.Hash) ([]byte, error) {
	r, err := open(ctx, digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return readJSON(verify(r, "a manifest or config", digest.String()))
}

func readJSON(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxJSONSize+1))
	if len(data) > maxJSONSize {
		return nil, fmt.Errorf("a manifest or config is over %d MiB", maxJSONSize>>20)
	}
	return data, err
}

// fetchLayers stages those of the image's layers that the store lacks.
func (st *stage) fetchLayers(ctx context.Context, src source, doc *document, step string) error {
	var missing []v1.Descriptor
	var total int64
	for _, layer := range doc.manifest.Layers {
		info, err := os.Stat(st.store.blob(layer.Digest))
		stored := err == nil && info.Size() == layer.Size
		if !stored && !slices.ContainsFunc(missing, func(m v1.Descriptor) bool { return m.Digest == layer.Digest }) {
			missing = append(missing, layer)
			total += layer.Size
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayers)
	meter := progress.NewMeter(ctx, step, total)
	for _, layer := range missing {
		group.Go(func() error {
			r, err := src.blob(ctx, layer.Digest)
			if err != nil {
				return err
			}
			defer r.Close()
			got, err := st.put(meter.Reader(io.LimitReader(r, layer.Size+1)))
			switch {
			case err != nil:
			case got.Digest != layer.Digest:
				err = wrongDigest("a layer", got.Digest.String(), layer.Digest.String())
			case got.Size != layer.Size:
				err = fmt.Errorf("the image is damaged: layer %s has %d bytes, not %d", layer.Digest, got.Size, layer.Size)
			}
			return err
		})
	}
	return group.Wait()
}
