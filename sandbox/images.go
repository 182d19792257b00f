package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// imageName returns the one spelling under which an image is recorded.
func imageName(ref string) (string, error) {
	if ref == vm.HostImage {
		return ref, nil
	}
	return image.Normalize(ref)
}

// findImage returns a stored image's name and digest, or state.ErrNotFound. The host image has no digest.
func (m *Manager) findImage(ctx context.Context, ref string) (name, digest string, err error) {
	if name, err = imageName(ref); err != nil || name == vm.HostImage {
		return name, "", err
	}
	record, err := state.Images.Read(ctx, m.store, state.Key{Name: name})
	return name, record.Digest, err
}

// resolveImage is findImage that pulls. A pull is the model reaching out, so
// only the image that the settings name may come from any registry.
func (m *Manager) resolveImage(ctx context.Context, ref, configured string) (name, digest string, err error) {
	if name, digest, err = m.findImage(ctx, ref); !errors.Is(err, state.ErrNotFound) {
		return name, digest, err
	}
	registry, err := image.Registry(name)
	if err != nil {
		return "", "", err
	}
	listed := slices.ContainsFunc(m.Config.ImageRegistries, func(r string) bool { return strings.EqualFold(r, registry) })
	if own, _ := imageName(configured); !listed && name != own {
		return "", "", fmt.Errorf("image %s is not here, and %s is not in the setting image_registries; "+
			"a person can add it there, or run `sandbox-mcp image pull %[1]s`", name, registry)
	}
	record, err := m.PullImage(ctx, name)
	return name, record.Digest, err
}

// PullImage fetches an image for every project.
func (m *Manager) PullImage(ctx context.Context, ref string) (state.Image, error) {
	return m.addImage(ctx, ref, func(name string) (*image.Image, error) { return m.blobs.Pull(ctx, name, runtime.GOARCH) })
}

// ImportImage stores the image in a file for every project.
func (m *Manager) ImportImage(ctx context.Context, name, file string) (state.Image, error) {
	return m.addImage(ctx, name, func(string) (*image.Image, error) { return m.blobs.Import(ctx, file, runtime.GOARCH) })
}

func (m *Manager) addImage(ctx context.Context, ref string, fetch func(name string) (*image.Image, error)) (state.Image, error) {
	name, err := image.Normalize(ref)
	if err != nil {
		return state.Image{}, err
	}
	if name == vm.HostImage {
		return state.Image{}, fmt.Errorf("%q is the name of the built-in image; choose another", name)
	}
	hold, err := m.blobs.Hold(ctx)
	if err != nil {
		return state.Image{}, err
	}
	defer hold.Close()
	img, err := fetch(name)
	if err != nil {
		return state.Image{}, err
	}
	record := state.Image{Key: state.Key{Name: name}, Digest: img.Digest, Size: img.Size}
	return record, state.Images.Write(ctx, m.store, record)
}

// Images lists the stored images.
func (m *Manager) Images(ctx context.Context) ([]state.Image, error) {
	return state.Images.List(ctx, m.store, "")
}

// RemoveImage drops an image's name, then whatever no name or sandbox needs, and returns the bytes freed.
func (m *Manager) RemoveImage(ctx context.Context, ref string) (freed int64, err error) {
	name, err := image.Normalize(ref)
	if err != nil {
		return 0, err
	}
	if err := state.Images.Delete(ctx, m.store, state.Key{Name: name}); errors.Is(err, state.ErrNotFound) {
		return 0, fmt.Errorf("no image %s; `sandbox-mcp image ls` lists them", name)
	} else if err != nil {
		return 0, err
	}
	var unpacked int64
	freed, err = m.blobs.Collect(ctx, func() (digests []string, err error) {
		if digests, err = m.digestsInUse(ctx); err == nil {
			unpacked, err = m.collectUnpacked(digests)
		}
		return digests, err
	})
	return freed + unpacked, err
}

func (m *Manager) digestsInUse(ctx context.Context) (digests []string, err error) {
	images, err := m.Images(ctx)
	if err != nil {
		return nil, err
	}
	for _, record := range images {
		digests = append(digests, record.Digest)
	}
	sandboxes, err := state.Sandboxes.List(ctx, m.store, "")
	for _, record := range sandboxes {
		if record.Digest != "" {
			digests = append(digests, record.Digest)
		}
	}
	return digests, err
}

func (m *Manager) collectUnpacked(keep []string) (freed int64, _ error) {
	var chains []string
	for _, digest := range keep {
		img, err := m.blobs.Get(digest)
		if err != nil {
			return 0, err
		}
		chains = append(chains, img.ChainID)
	}
	entries, _ := os.ReadDir(m.path("unpacked")) // there may be none
	for _, entry := range entries {
		if path := m.path("unpacked", entry.Name()); !slices.ContainsFunc(chains, func(id string) bool { return strings.Contains(entry.Name(), id) }) {
			freed += hostfs.Allocated(path)
			if err := m.discard(path); err != nil {
				return freed, err
			}
		}
	}
	return freed, nil
}

// HasHostImage reports whether the built-in image exists on this kind of host.
func (m *Manager) HasHostImage() bool {
	_, err := m.drivers.Open(drivers.Container)
	return err == nil
}
