// Package kernel provides what a virtual machine boots: Debian 13's cloud
// kernel, fetched once and cached, and an initramfs around the guest agent.
//
// Start from [Get]. The command line, the devices and the choice of modules
// are left to the drivers.
package kernel

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/vm/kernel/internal/apt"
)

// The layout of one kernel's folder in the cache. Raise layoutVersion when
// what is written there changes, an initramfs included.
const (
	layoutVersion = 2
	imageFile     = "image"
	manifestFile  = "manifest.json"
)

// Source says which kernel is wanted and where it is kept.
type Source struct {
	CacheDir string // kernels go in its subfolder "kernel"
	Arch     string // as GOARCH: amd64 or arm64
	Package  string // the local .deb named by the `kernel` setting, or ""
}

// Kernel is an unpacked kernel. Its methods are safe for concurrent use.
type Kernel struct {
	// Image is the path of the file to boot. On arm64 it is a raw Image. On
	// amd64 it is a bzImage or, on a Linux host, the vmlinux inside that if
	// QEMU can boot it directly.
	Image   string
	Release string // as `uname -r`
	Arch    string

	dir     string
	modules moduleIndex
}

// manifest is the stored description of a kernel.
type manifest struct {
	Release string      `json:"release"`
	Modules moduleIndex `json:"modules"`
}

// A fetcher returns the path of the kernel package for arch. It may write in
// the folder work.
type fetcher func(ctx context.Context, arch, work string) (string, error)

// Get returns the kernel that src describes. If it is cached, Get reads one
// small file. Otherwise it fetches and unpacks the package, reporting progress
// through ctx; other processes that want the same kernel wait for the first.
func Get(ctx context.Context, src Source) (*Kernel, error) {
	if src.Package != "" {
		k, err := getLocal(ctx, src)
		if err != nil {
			return nil, fmt.Errorf("use the kernel package %s: %w; correct the `kernel` setting, or remove it to fetch Debian's", src.Package, err)
		}
		return k, nil
	}
	p, ok := pinFor(src.Arch)
	if !ok {
		return nil, fmt.Errorf("get a kernel for %q: virtual machines need amd64 or arm64", src.Arch)
	}
	return getDebian(ctx, src, p, func(ctx context.Context, arch, work string) (string, error) {
		path, err := apt.Download(ctx, arch, work)
		if errors.Is(err, apt.ErrUnavailable) {
			return p.download(ctx, snapshotArchive, work)
		}
		return path, err
	})
}

// getLocal unpacks src.Package again whenever the file changes.
func getLocal(ctx context.Context, src Source) (*Kernel, error) {
	path, err := filepath.Abs(src.Package)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	identity := fmt.Sprint(path, " ", info.Size(), info.ModTime().UnixNano())
	return cached(ctx, src, identity, func(context.Context, string, string) (string, error) { return path, nil })
}

// getDebian files the kernel under the pin even when apt fetched it, so that a
// release with a newer pin brings every host a newer kernel.
func getDebian(ctx context.Context, src Source, p pin, fetch fetcher) (*Kernel, error) {
	k, err := cached(ctx, src, p.sha256, fetch)
	if err != nil {
		return nil, fmt.Errorf("get Debian's kernel: %w; try again, or download %s yourself and name the file in the `kernel` setting", err, p.file)
	}
	return k, nil
}

// cached opens the kernel known as identity, first unpacking what fetch
// returns if it is not in the cache.
func cached(ctx context.Context, src Source, identity string, fetch fetcher) (*Kernel, error) {
	dir := filepath.Join(src.CacheDir, "kernel", src.Arch+"-"+cacheKey(layoutVersion, keptModules, identity))
	err := hostfs.BuildOnce(ctx, dir, func(scratch string) error {
		work, err := os.MkdirTemp(scratch, "work")
		if err != nil {
			return err
		}
		deb, err := fetch(ctx, src.Arch, work)
		if err != nil {
			return err
		}
		if err := unpack(ctx, deb, src.Arch, work, scratch); err != nil {
			return err
		}
		return os.RemoveAll(work)
	})
	if err != nil {
		return nil, err
	}
	markUsed(dir)
	var m manifest
	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	if err != nil {
		return nil, fmt.Errorf("the cached copy is damaged (delete %s): %w", dir, err)
	}
	return &Kernel{Image: filepath.Join(dir, imageFile), Release: m.Release, Arch: src.Arch, dir: dir, modules: m.Modules}, nil
}

// cacheKey returns a short file name that changes with any of parts.
func cacheKey(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(sum[:8])
}
