package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/image"
	"sandbox-mcp/sandbox/keeper"
	"sandbox-mcp/state"
	"sandbox-mcp/vm"
	"sandbox-mcp/vm/drivers"
)

// scratchImage is the image with no files, which a build may start from. It is its own digest.
const scratchImage = "scratch"

// imageName returns the one spelling under which an image is recorded.
func imageName(ref string) (string, error) {
	name, err := image.Normalize(ref)
	if err != nil && isSnapshotName(ref) {
		return ref, nil
	}
	if builtin := findBuiltin(name); builtin != nil {
		name = builtin.names[0]
	}
	return name, err
}

// checkFreeName refuses the names that nothing stored may take.
func checkFreeName(name string) error {
	if name == vm.HostImage || name == scratchImage || name == Previous {
		return fmt.Errorf("the name %q is taken by a built-in image or snapshot; choose another", name)
	}
	return nil
}

// findImage returns the name and digest of an image that every project has, or state.ErrNotFound. The host image has no digest.
func (m *Manager) findImage(ctx context.Context, ref string) (name, digest string, err error) {
	if name, err = imageName(ref); err != nil || name == vm.HostImage {
		return name, "", err
	}
	record, err := state.Images.Read(ctx, m.store, state.Key{Name: name})
	return name, record.Digest, err
}

// findOwn is findImage that looks among the project's snapshots and builds first. It needs a Hold.
func (p *Project) findOwn(ctx context.Context, ref string) (name, digest string, err error) {
	if name, err = imageName(ref); err != nil || name == vm.HostImage {
		return name, "", err
	}
	if name == Previous {
		img, err := p.packPrevious(ctx, false)
		if err != nil {
			return name, "", err
		}
		return name, img.Digest, nil
	}
	err = p.store.View(ctx, func(tx state.Tx) error {
		if snapshot, err := state.Snapshots.Get(tx, p.key(ref)); err == nil {
			name, digest = ref, snapshot.Digest
			return nil
		}
		record, err := state.Images.Get(tx, p.key(name))
		if errors.Is(err, state.ErrNotFound) {
			record, err = state.Images.Get(tx, state.Key{Name: name})
		}
		digest = record.Digest
		return err
	})
	return name, digest, err
}

// resolveImage is findOwn that builds a built-in image, and pulls any other.
func (p *Project) resolveImage(ctx context.Context, ref, configured string) (name, digest string, err error) {
	if name, digest, err = p.findOwn(ctx, ref); !errors.Is(err, state.ErrNotFound) {
		return name, digest, err
	}
	return p.fetchImage(ctx, name, configured)
}

// fetchImage gets an image that is not here. A pull is the model reaching out,
// so only the image that the settings name may come from any registry.
func (p *Project) fetchImage(ctx context.Context, name, configured string) (_, digest string, err error) {
	if builtin := findBuiltin(name); builtin != nil {
		digest, err = p.buildBuiltin(ctx, builtin)
		return name, digest, err
	}
	registry, err := image.Registry(name)
	if err != nil {
		return "", "", err
	}
	listed := slices.ContainsFunc(p.Config.ImageRegistries, func(r string) bool { return strings.EqualFold(r, registry) })
	if own, _ := imageName(configured); !listed && name != own {
		return "", "", fmt.Errorf("image %s is not here, and %s is not in the setting image_registries; "+
			"a person can add it there, or run `sandbox-mcp image pull %[1]s`", name, registry)
	}
	record, err := p.PullImage(ctx, name)
	return name, record.Digest, err
}

// image describes the image that a record's digest stands for.
func (m *Manager) image(digest string) (*image.Image, error) {
	if digest == "" || digest == scratchImage {
		return &image.Image{OnHost: digest == "", ChainID: image.ChainID(nil), Arch: runtime.GOARCH}, nil
	}
	return m.blobs.Get(digest)
}

// planImage completes a plan with the record's image, which it unpacks if that has not been done.
func (m *Manager) planImage(ctx context.Context, driver vm.Driver, record state.Sandbox, plan *keeper.Plan) error {
	img, err := m.image(record.Digest)
	if err != nil {
		return fmt.Errorf("image %s: %w", record.Image, err)
	}
	plan.Setup.Env, plan.Setup.User, plan.Seed = img.Env, img.User, img.Seed
	if img.OnHost {
		host, ok := driver.(vm.HostImager)
		if !ok && record.Digest != "" {
			return fmt.Errorf("%s was made on the image %q, so it runs only in a container on this host", record.Image, vm.HostImage)
		} else if !ok {
			return fmt.Errorf("the image %q exists only in a container; name another, such as %s", vm.HostImage, plan.Driver.DefaultImage())
		}
		plan.Setup.Env = append(host.HostEnv(), img.Env...)
		plan.Spec.Image, err = host.HostImage(ctx)
		return err
	}
	plan.Spec.Image = m.unpackedDir(plan.Driver, img.ChainID)
	if loser, ok := driver.(vm.ImageLoser); ok && loser.Lost(ctx, plan.Spec.Image) {
		if err := m.discard(plan.Spec.Image); err != nil {
			return err
		}
	}
	err = hostfs.BuildOnce(ctx, plan.Spec.Image, func(scratch string) error {
		return keeper.Unpacking{
			Driver: plan.Driver, Options: m.drivers, Store: m.path(imagesDir), Name: record.Image, Layers: img.Layers, Dir: scratch,
		}.Run(ctx)
	})
	if err != nil {
		return fmt.Errorf("unpack image %s: %w", record.Image, err)
	}
	return nil
}

const unpackedDir = "unpacked"

func (m *Manager) unpackedDir(driver drivers.Name, chainID string) string {
	return filepath.Join(m.path(unpackedDir), string(driver.Isolation())+"-"+chainID)
}

// PullImage fetches an image for every project.
func (m *Manager) PullImage(ctx context.Context, ref string) (state.Image, error) {
	return m.addImage(ctx, ref, func() (*image.Image, error) { return m.blobs.Pull(ctx, ref, runtime.GOARCH) })
}

// ImportImage stores the image in a file for every project.
func (m *Manager) ImportImage(ctx context.Context, name, file string) (state.Image, error) {
	return m.addImage(ctx, name, func() (*image.Image, error) { return m.blobs.Import(ctx, file, runtime.GOARCH) })
}

// storedName is imageName for an image that is about to be stored.
func storedName(ref string) (string, error) {
	if _, err := image.Normalize(ref); err != nil {
		return "", err
	}
	name, err := imageName(ref)
	return name, errors.Join(err, checkFreeName(name))
}

func (m *Manager) addImage(ctx context.Context, ref string, fetch func() (*image.Image, error)) (state.Image, error) {
	name, err := storedName(ref)
	if err != nil {
		return state.Image{}, err
	}
	if _, _, err := m.findImage(ctx, name); err == nil {
		defer m.tidy() // the name's old image may be left over
	}
	hold, err := m.blobs.Hold(ctx)
	if err != nil {
		return state.Image{}, err
	}
	defer hold.Close()
	img, err := fetch()
	if err != nil {
		return state.Image{}, err
	}
	record := state.Image{Key: state.Key{Name: name}, Digest: img.Digest, Size: img.Size}
	return record, state.Images.Write(ctx, m.store, record)
}

// Images lists the images that every project has, and this one's builds, which hide any of the same name.
func (p *Project) Images(ctx context.Context) ([]state.Image, error) {
	all, err := state.Images.List(ctx, p.store, "")
	own := map[string]bool{}
	for _, record := range all {
		own[record.Name] = own[record.Name] || record.Project == p.Dir
	}
	all = slices.DeleteFunc(all, func(r state.Image) bool { return r.Project != p.Dir && (r.Project != "" || own[r.Name]) })
	slices.SortFunc(all, func(a, b state.Image) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

// RemoveImage drops an image's name and build cache, then whatever nothing needs, and returns the bytes freed.
func (p *Project) RemoveImage(ctx context.Context, ref string) (freed int64, err error) {
	name, err := imageName(ref)
	if err != nil {
		return 0, err
	}
	err = p.store.Update(ctx, func(tx state.Tx) error {
		for _, key := range []state.Key{p.key(name), {Name: name}} {
			if _, err := state.Images.Get(tx, key); err == nil {
				return errors.Join(state.Images.Remove(tx, key), state.Builds.Remove(tx, key))
			}
		}
		return fmt.Errorf("no image %s; `sandbox-mcp image ls` lists them, and the tool `delete_snapshot` removes a snapshot", name)
	})
	if err != nil {
		return 0, err
	}
	return p.collectNow(ctx, false)
}

// HasHostImage reports whether the built-in image exists on this kind of host.
func (m *Manager) HasHostImage() bool {
	_, err := m.drivers.Open(drivers.Container)
	return err == nil
}
