package hostfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrLocked is returned by TryLock when another holder has the lock.
var ErrLocked = errors.New("locked by another process")

// Lock waits for the exclusive lock at path, making the file and its folder if
// need be. The lock lasts until every copy of the descriptor is closed, so a
// child process can inherit it and a killed holder frees it.
func Lock(ctx context.Context, path string) (*os.File, error) { return wait(ctx, path, unix.LOCK_EX) }

// LockShared is Lock for holders that exclude only exclusive ones.
func LockShared(ctx context.Context, path string) (*os.File, error) {
	return wait(ctx, path, unix.LOCK_SH)
}

// TryLock is Lock that does not wait.
func TryLock(path string) (*os.File, error) { return flock(path, unix.LOCK_EX|unix.LOCK_NB) }

// Held reports whether anyone holds the lock at path, and creates nothing.
func Held(path string) bool { return conflicts(path, unix.LOCK_EX) }

// HeldExclusively is Held for exclusive locks. Two callers never mistake each
// other for a holder.
func HeldExclusively(path string) bool { return conflicts(path, unix.LOCK_SH) }

func conflicts(path string, how int) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return unix.Flock(int(f.Fd()), how|unix.LOCK_NB) != nil
}

func wait(ctx context.Context, path string, how int) (*os.File, error) {
	f, err := flock(path, how|unix.LOCK_NB)
	if !errors.Is(err, ErrLocked) {
		return f, err
	}
	type outcome struct {
		f   *os.File
		err error
	}
	done := make(chan outcome)
	go func() {
		f, err := flock(path, how)
		select {
		case done <- outcome{f, err}:
		case <-ctx.Done():
			f.Close()
		}
	}()
	select {
	case o := <-done:
		return o.f, o.err
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for %s: %w", path, context.Cause(ctx))
	}
}

func flock(path string, how int) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			f, err = os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
		}
	}
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), how)
	}
	if err == nil {
		return f, nil
	}
	f.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, ErrLocked
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}
