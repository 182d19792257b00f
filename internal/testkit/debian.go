package testkit

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"sandbox-mcp/internal/hostfs"
)

// A debianSystem is a recipe for a root file system.
type debianSystem struct{ key, packages string }

var (
	plainDebian = debianSystem{"debian-1", "python3,curl,procps,ca-certificates,git"}
	nodeDebian  = debianSystem{"debian-node-1", "ca-certificates,npm"}
)

// tar returns the path of the root file system, as a plain tar.
func (d debianSystem) tar() (string, error) {
	return fixture(d.key, "rootfs.tar", func(path string) error {
		if err := Need("mmdebstrap"); err != nil {
			return err
		}
		mirror, suite, err := debianSource()
		if err != nil {
			return err
		}
		_, err = output(exec.Command("mmdebstrap", "--variant=apt",
			"--include="+d.packages,
			"--dpkgopt=path-exclude=/usr/share/doc/*",
			"--dpkgopt=path-exclude=/usr/share/locale/*",
			suite, path, mirror))
		return err
	})
}

// BusyboxTar returns the path of a root file system, as a plain tar, that has
// only BusyBox and the users root and app (1000). arch is amd64 or arm64.
func BusyboxTar(arch string) (string, error) {
	return fixture("busybox-1-"+arch, "rootfs.tar", func(path string) error {
		native, err := busybox(runtime.GOARCH)
		if err != nil {
			return err
		}
		applets, err := output(exec.Command(native, "--list"))
		if err != nil {
			return err
		}
		wanted, err := busybox(arch)
		if err != nil {
			return err
		}
		program, err := os.ReadFile(wanted)
		if err != nil {
			return err
		}
		entries := []Entry{
			{Name: "bin/"}, {Name: "etc/"}, {Name: "root/"}, {Name: "tmp/", Mode: 0o1777},
			{Name: "etc/passwd", Content: "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/tmp:/bin/sh\n"},
			{Name: "etc/group", Content: "root:x:0:\napp:x:1000:\n"},
			{Name: "bin/busybox", Content: string(program), Mode: 0o755},
		}
		for applet := range strings.FieldsSeq(applets) {
			if applet != "busybox" {
				entries = append(entries, Entry{Name: "bin/" + applet, Symlink: "busybox"})
			}
		}
		archive, err := Tar(entries...)
		if err != nil {
			return err
		}
		return hostfs.WriteFile(path, archive)
	})
}

// busybox returns the path of Debian's static BusyBox for arch.
func busybox(arch string) (string, error) {
	return fixture("busybox-program-"+arch, "busybox", func(path string) error {
		dir, err := os.MkdirTemp(filepath.Dir(path), "apt")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		deb, err := downloadPackage(dir, "busybox-static", arch)
		if err != nil {
			return err
		}
		files, err := output(exec.Command("dpkg-deb", "--fsys-tarfile", deb))
		if err != nil {
			return err
		}
		return extract(strings.NewReader(files), "bin/busybox", path)
	})
}

// extract copies the first regular file in archive whose name ends in suffix to path.
func extract(archive io.Reader, suffix, path string) error {
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if err != nil {
			return fmt.Errorf("look for %s: %w", suffix, err)
		}
		if header.Typeflag == tar.TypeReg && strings.HasSuffix(header.Name, suffix) {
			return hostfs.WriteFrom(path, r)
		}
	}
}
