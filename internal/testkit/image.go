package testkit

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"sandbox-mcp/internal/hostfs"
)

// Entry is a member of a tar archive. A Name that ends in a slash is a folder.
type Entry struct {
	Name, Content     string
	Symlink, Hardlink string
	Mode              int64 // 0644 for files and 0755 for folders if zero
}

// Tar returns an archive of the entries, all owned by root.
func Tar(entries ...Entry) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		header := &tar.Header{Name: e.Name, Mode: cmp.Or(e.Mode, 0o644), Size: int64(len(e.Content))}
		switch {
		case e.Symlink != "":
			header.Typeflag, header.Linkname = tar.TypeSymlink, e.Symlink
		case e.Hardlink != "":
			header.Typeflag, header.Linkname = tar.TypeLink, e.Hardlink
		case strings.HasSuffix(e.Name, "/"):
			header.Typeflag, header.Mode = tar.TypeDir, cmp.Or(e.Mode, 0o755)
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(w, e.Content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

// Image returns an image for this machine's architecture with a layer for each list of entries.
func Image(config v1.Config, layers ...[]Entry) (v1.Image, error) {
	return assemble(config, nil, layers)
}

// BusyboxImage is [Image] on top of [BusyboxTar].
func BusyboxImage(config v1.Config, layers ...[]Entry) (v1.Image, error) {
	path, err := BusyboxTar(runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	base, err := tarball.LayerFromFile(path)
	if err != nil {
		return nil, err
	}
	return assemble(config, []v1.Layer{base}, layers)
}

// DebianImage returns a Debian image with python3, curl, procps, git and certificates.
func DebianImage() (v1.Image, error) { return plainDebian.image() }

// NodeImage returns a Debian image with Node and npm. It takes minutes to make.
func NodeImage() (v1.Image, error) { return nodeDebian.image() }

func (d debianSystem) image() (v1.Image, error) {
	plain, err := d.tar()
	if err != nil {
		return nil, err
	}
	path, err := fixture(d.key+"-compressed", "rootfs.tar.gz", func(path string) error {
		layer, err := tarball.LayerFromFile(plain)
		if err != nil {
			return err
		}
		compressed, err := layer.Compressed()
		if err != nil {
			return err
		}
		defer compressed.Close()
		return hostfs.WriteFrom(path, compressed)
	})
	if err != nil {
		return nil, err
	}
	base, err := tarball.LayerFromFile(path)
	if err != nil {
		return nil, err
	}
	return assemble(v1.Config{}, []v1.Layer{base}, nil)
}

func assemble(config v1.Config, layers []v1.Layer, above [][]Entry) (v1.Image, error) {
	for _, entries := range above {
		archive, err := Tar(entries...)
		if err != nil {
			return nil, err
		}
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(archive)), nil
		})
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layers...)
}
