//go:build linux

package container

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/inside"
	"sandbox-mcp/internal/progress"
	"sandbox-mcp/internal/wire"
	"sandbox-mcp/vm"
)

// The host image is the host's system folders under a layer that is built
// here. The host's owners are not mapped in a container, so nothing could be
// written below /usr; the layer repeats each folder, empty, owned by the
// container's root. It also holds a curated /etc and the package database.

// layerFormat changes whenever the layer's contents do.
const layerFormat = 2

// signsOfChange are touched when the host's software changes.
var signsOfChange = []string{
	"/usr", "/usr/bin", "/usr/lib", "/usr/local", "/usr/local/bin", "/etc/ld.so.cache", "/etc/alternatives",
	"/var/lib/dpkg/status", "/etc/apt/sources.list", "/etc/apt/sources.list.d", "/etc/ssl/certs/ca-certificates.crt",
}

const treesFile = "host-trees.json"

// HostImage implements vm.HostImager.
func (d *Driver) HostImage(ctx context.Context) (string, error) {
	breaks, err := treeBreaks()
	if err != nil {
		return "", err
	}
	key := fmt.Append(nil, layerFormat, os.Geteuid(), breaks)
	for _, path := range signsOfChange {
		if info, err := os.Stat(path); err == nil {
			key = fmt.Append(key, path, info.ModTime().UnixNano())
		}
	}
	dir := filepath.Join(d.CacheDir, "host-image", fmt.Sprintf("%.8x", sha256.Sum256(key)))
	err = hostfs.BuildOnce(ctx, dir, func(scratch string) error {
		progress.Step(ctx, "Preparing the host image")
		removeUnusedLayers(filepath.Dir(dir))
		return buildHostLayer(ctx, scratch, breaks)
	})
	if err != nil {
		return "", fmt.Errorf("prepare the host image: %w", err)
	}
	return dir, nil
}

// HostEnv implements vm.HostImager. Of the host's variables it takes only the
// parts of PATH that lead into what the image shows.
func (d *Driver) HostEnv() []string {
	return []string{"PATH=" + vm.HostPath(vm.SystemFolders, d.Toolchains)}
}

// inUse holds the layers that this process has mounted, until it ends.
var inUse sync.Map

// useHostImage keeps the layer from being removed, and returns the host's
// folders that go under it. Any other image gives fs.ErrNotExist.
func useHostImage(dir string) (trees []string, err error) {
	file := filepath.Join(dir, treesFile)
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	lock, err := hostfs.LockShared(context.Background(), file)
	if err != nil {
		return nil, err
	}
	if _, held := inUse.LoadOrStore(dir, lock); held {
		lock.Close()
	}
	err = json.Unmarshal(data, &trees)
	return trees, err
}

func removeUnusedLayers(parent string) {
	files, _ := filepath.Glob(filepath.Join(parent, "*", treesFile))
	for _, file := range files {
		if dir := filepath.Dir(file); filepath.Ext(dir) == "" && !hostfs.Held(file) && os.Rename(dir, dir+".partial") == nil {
			_ = hostfs.RemoveAll(dir + ".partial") // only a cache
			os.Remove(dir + ".lock")
		}
	}
}

// treeBreaks lists what an overlay must not span: mount points, which the
// kernel refuses, and a home that lies among the system folders.
func treeBreaks() (breaks []string, err error) {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	candidates := []string{homeDir()}
	for line := range strings.Lines(string(mounts)) {
		candidates = append(candidates, strings.ReplaceAll(strings.Fields(line)[4], `\040`, " "))
	}
	for _, path := range candidates {
		if inside.Any(path, vm.SystemFolders) {
			breaks = append(breaks, path)
		}
	}
	return breaks, nil
}

func homeDir() string {
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	return home
}

type layerBuilder struct {
	ctx    context.Context
	root   string
	home   string
	breaks []string
	trees  []string
	work   errgroup.Group
}

func buildHostLayer(ctx context.Context, dir string, breaks []string) error {
	b := &layerBuilder{ctx: ctx, root: filepath.Join(dir, vm.DataVolume, wire.ImageRoot), home: homeDir(), breaks: breaks}
	b.work.SetLimit(8)
	err := errors.Join(b.mkdir("..", 0o755), b.mkdir("/", 0o755))
	for _, path := range vm.SystemFolders {
		err = errors.Join(err, b.addSystem(path))
	}
	if err = errors.Join(err, b.addSettings(), b.work.Wait()); err != nil {
		return err
	}
	trees, _ := json.Marshal(b.trees) // plain data
	return hostfs.WriteFile(filepath.Join(dir, treesFile), trees)
}

func (b *layerBuilder) mkdir(path string, mode fs.FileMode) error {
	path = filepath.Join(b.root, path)
	if err := os.Mkdir(path, mode); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(own(path), os.Chmod(path, mode)) // whatever the umask
}

// public reports whether any user of the host may read the file. Nothing else enters a container.
func public(info fs.FileInfo) bool {
	return info.Mode().Perm()&0o004 != 0 && (!info.IsDir() || info.Mode().Perm()&0o001 != 0)
}

// addSystem makes path a tree to overlay or, if it spans a break, its parts.
func (b *layerBuilder) addSystem(path string) error {
	info, _ := os.Lstat(path)
	switch {
	case info == nil || path == b.home || !public(info) || strings.ContainsAny(path, `,:\`):
		return nil
	case !info.IsDir():
		return b.copy(path)
	case !slices.ContainsFunc(b.breaks, func(inner string) bool { return strings.HasPrefix(inner, path+"/") }):
		b.trees = append(b.trees, path)
		return b.repeatFolders(path)
	}
	return b.descend(path, func(child string, _ fs.DirEntry) error { return b.addSystem(child) })
}

// descend makes the folder path in the layer, and visits the host's entries in it.
func (b *layerBuilder) descend(path string, visit func(string, fs.DirEntry) error) error {
	if err := errors.Join(b.ctx.Err(), b.mkdir(path, 0o755)); err != nil {
		return err
	}
	entries, _ := os.ReadDir(path) // it may have just gone
	for _, entry := range entries {
		if err := visit(filepath.Join(path, entry.Name()), entry); err != nil {
			return err
		}
	}
	return nil
}

func (b *layerBuilder) repeatFolders(path string) error {
	return b.descend(path, func(child string, entry fs.DirEntry) error {
		if !entry.IsDir() {
			return nil
		}
		if info, _ := entry.Info(); info == nil || !public(info) {
			return nil
		}
		if repeat := func() error { return b.repeatFolders(child) }; !b.work.TryGo(repeat) {
			return repeat()
		}
		return nil
	})
}

// copy copies what is public at and below path into the layer.
func (b *layerBuilder) copy(path string) error {
	info, _ := os.Lstat(path)
	switch {
	case info == nil || !public(info) || isPrivate(path):
		return nil
	case info.IsDir():
		return b.descend(path, func(child string, _ fs.DirEntry) error { return b.copy(child) })
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		if err != nil {
			return err
		}
		return errors.Join(os.Symlink(target, b.root+path), own(b.root+path))
	case info.Mode().IsRegular():
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		return b.write(path, info.Mode().Perm(), f)
	}
	return nil
}

func (b *layerBuilder) write(path string, mode fs.FileMode, content io.Reader) error {
	f, err := os.OpenFile(b.root+path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Chmod(mode), f.Close(), own(b.root+path))
}
