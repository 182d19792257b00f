package image

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sandbox-mcp/internal/progress"
)

// dockerImage is an entry in the manifest.json of `docker save`: names of files
// in the archive.
type dockerImage struct {
	Config string
	Layers []string

	rawConfig []byte
}

// dockerImages returns nothing if there is no manifest.json or it is not
// Docker's, as a root file system may have one of its own.
func dockerImages(open opener) []dockerImage {
	var images []dockerImage
	raw, err := open.readJSON("manifest.json")
	if err != nil || json.Unmarshal(raw, &images) != nil || len(images) == 0 || images[0].Config == "" {
		return nil
	}
	return images
}

func (im importer) fromDocker(ctx context.Context, open opener, images []dockerImage) (*document, error) {
	images, err := matching(images, func(saved dockerImage) (_ dockerImage, err error) {
		if saved.rawConfig, err = open.readJSON(saved.Config); err != nil {
			return saved, err
		}
		var config imageConfig
		if err := json.Unmarshal(saved.rawConfig, &config); err != nil {
			return saved, fmt.Errorf("bad image config: %w", err)
		}
		return saved, checkPlatform(config.OS, config.Architecture, im.arch)
	})
	if err != nil {
		return nil, err
	}
	if len(images) > 1 {
		return nil, severalImages(len(images))
	}
	layers := make([]v1.Descriptor, len(images[0].Layers))
	for i, name := range images[0].Layers {
		step := fmt.Sprintf("%s: layer %d of %d", im.step, i+1, len(layers))
		if layers[i], err = im.copyLayer(ctx, open, name, step); err != nil {
			return nil, err
		}
	}
	return newDocument(images[0].rawConfig, layers, nil)
}

func (im importer) copyLayer(ctx context.Context, open opener, name, step string) (v1.Descriptor, error) {
	f, err := open(name)
	if err != nil {
		return v1.Descriptor{}, err
	}
	defer f.Close()
	r, head, err := peek(progress.Reader(ctx, f, step, 0))
	if err != nil {
		return v1.Descriptor{}, err
	}
	mediaType := layerType(head)
	layer, err := im.put(r)
	layer.MediaType = mediaType
	return layer, err
}
