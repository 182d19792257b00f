package hostfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// CopyTree copies what is in the folder from to the folder to, which it makes,
// with modes, times and symbolic links. Hard links become separate files, and
// sockets, pipes and devices are left out. Whoever can write to from, even
// meanwhile, cannot make it read anything outside.
func CopyTree(ctx context.Context, from, to string) error {
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	return copyFolder(ctx, os.OpenRoot, os.OpenRoot, from, to)
}

type rootOpener func(name string) (*os.Root, error)

func copyFolder(ctx context.Context, openSource, openTarget rootOpener, from, to string) error {
	source, err := openSource(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := openTarget(to)
	if err != nil {
		return err
	}
	defer target.Close()
	dir, err := source.Open(".")
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	dir.Close()
	for _, name := range names {
		if err = errors.Join(err, ctx.Err()); err == nil {
			err = copyEntry(ctx, source, target, name)
		}
	}
	return err
}

func copyEntry(ctx context.Context, source, target *os.Root, name string) error {
	info, err := source.Lstat(name)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		link, err := source.Readlink(name)
		if err != nil {
			return err
		}
		return target.Symlink(link, name)
	case fs.ModeDir:
		if err = target.Mkdir(name, 0o700); err == nil {
			err = copyFolder(ctx, source.OpenRoot, target.OpenRoot, name, name)
		}
	case 0:
		err = copyFile(source, target, name)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(target.Chmod(name, info.Mode()&(fs.ModePerm|fs.ModeSticky)), target.Chtimes(name, info.ModTime(), info.ModTime()))
}

func copyFile(source, target *os.Root, name string) error {
	from, err := source.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a pipe
	if err != nil {
		return fmt.Errorf("in %s: %w", source.Name(), err)
	}
	defer from.Close()
	to, err := target.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
