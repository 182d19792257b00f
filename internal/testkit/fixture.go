package testkit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"sandbox-mcp/internal/hostfs"
)

// fixtureRoot holds what is slow to make, for every test process of this user.
// Others can read it, so that tests run by root can act as an ordinary user.
var fixtureRoot = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprint("sandbox-mcp-fixtures-", os.Getuid()))
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Getuid() {
		return "", fmt.Errorf("%s is not a folder of this user; remove it or set TMPDIR", dir)
	}
	return dir, os.Chmod(dir, 0o755)
})

// fixture returns the path of the file name in the folder key, calling build to
// make it if no process has yet. Change the key when the recipe changes.
func fixture(key, name string, build func(path string) error) (string, error) {
	root, err := fixtureRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, key)
	return filepath.Join(dir, name), hostfs.BuildOnce(context.Background(), dir, func(scratch string) error {
		path := filepath.Join(scratch, name)
		if err := build(path); err != nil {
			return err
		}
		return errors.Join(os.Chmod(path, 0o755), os.Chmod(scratch, 0o755))
	})
}

// Binary returns a copy of the module's bin/sandbox-mcp that any user can run.
func Binary() (string, error) { return binary() }

var binary = sync.OnceValues(func() (string, error) {
	goMod, err := output(exec.Command("go", "env", "GOMOD"))
	if err != nil {
		return "", err
	}
	built := filepath.Join(filepath.Dir(strings.TrimSpace(goMod)), "bin", "sandbox-mcp")
	program, err := os.ReadFile(built)
	if err != nil {
		return "", fmt.Errorf("%w; run `make build` first", err)
	}
	sum := sha256.Sum256(program)
	path, err := fixture(fmt.Sprintf("binary-%x", sum[:6]), "sandbox-mcp", func(path string) error {
		// As `make install` does. How a file was written decides how much of it a process maps at a time.
		_, err := output(exec.Command("install", "-m", "755", built, path))
		return err
	})
	if err != nil {
		return "", err
	}
	return path, dropOldBinaries(filepath.Dir(path))
})

// dropOldBinaries marks the folder current as used, and removes the copies of
// builds that no test has started with for an hour.
func dropOldBinaries(current string) error {
	err := os.Chtimes(current, time.Time{}, time.Now())
	copies, _ := filepath.Glob(filepath.Join(filepath.Dir(current), "binary-*"))
	for _, path := range copies {
		if info, _ := os.Stat(path); info != nil && time.Since(info.ModTime()) > time.Hour {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

// Cache returns the download folder that all homes of the user uid share.
func Cache(uid int) (string, error) {
	return fixture(fmt.Sprint("cache-", uid), "cache", func(path string) error {
		return errors.Join(os.Mkdir(path, 0o755), os.Chown(path, uid, -1))
	})
}

// NeedVM returns [ErrMissing] if the machine has no means to run a VM.
func NeedVM() error {
	if runtime.GOOS != "linux" {
		return nil
	}
	return Need(QEMU(runtime.GOARCH))
}

// QEMU returns the name of QEMU's program for guests of arch.
func QEMU(arch string) string {
	return "qemu-system-" + map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
}
