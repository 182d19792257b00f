package image

import (
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

func layoutOf(t *testing.T, images ...v1.Image) string {
	dir := must(ocilayout.Write(t.TempDir(), empty.Index))
	for _, img := range images {
		check(t, dir.AppendImage(img))
	}
	return string(dir)
}

func dockerSave(images ...v1.Image) []byte {
	tagged := map[name.Reference]v1.Image{}
	for _, img := range images {
		tagged[must(name.NewTag("app:"+must(img.Digest()).Hex))] = img
	}
	var buf bytes.Buffer
	must(0, tarball.MultiRefWrite(tagged, &buf))
	return buf.Bytes()
}

func compressed(data []byte, format string) []byte {
	var buf bytes.Buffer
	var w io.WriteCloser
	switch format {
	case "gzip":
		w = gzip.NewWriter(&buf)
	case "zstd":
		w = must(zstd.NewWriter(&buf))
	case "xz":
		w = must(xz.NewWriter(&buf))
	}
	must(w.Write(data))
	must(0, w.Close())
	return buf.Bytes()
}

func program(machine elf.Machine) string {
	header := elf.Header64{Machine: uint16(machine), Version: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	return string(must(binary.Append(nil, binary.LittleEndian, header)))
}

func TestRootFSIsOneImageHoweverCompressed(t *testing.T) {
	bz2 := must(os.ReadFile("testdata/rootfs.tar.bz2"))
	plain := must(io.ReadAll(bzip2.NewReader(bytes.NewReader(bz2))))
	s := Open(t.TempDir())
	for _, content := range [][]byte{plain, bz2, compressed(plain, "gzip"), compressed(plain, "zstd"), compressed(plain, "xz")} {
		img, err := s.Import(t.Context(), tempFile(t, content), "arm64")
		check(t, err)
		if img.Arch != "arm64" || !bytes.Equal(must(readLayer(s, img.Layers[0])), plain) {
			t.Errorf("got %+v from %.4q", img, content)
		}
	}
	if files := filesIn(s.dir); len(files) != 3 {
		t.Errorf("the store has %d files, want one manifest, config and layer", len(files))
	}
}

func TestRootFSThatLooksLikeSomethingElse(t *testing.T) {
	for _, files := range []map[string]string{
		{"BZh9": "starts like bzip2"},
		{"manifest.json": `{"name": "a web app"}`},
		{"usr/bin/sh": program(elf.EM_X86_64)},
		{"bin/sh": "-> sh", "srv/oci-layout": "{}"},
	} {
		s := Open(t.TempDir())
		img, err := s.Import(t.Context(), tempFile(t, tarOf(files)), "amd64")
		check(t, err)
		if !bytes.Equal(must(readLayer(s, img.Layers[0])), tarOf(files)) {
			t.Errorf("%q is not the layer", files)
		}
	}
}

func TestImportSavedImages(t *testing.T) {
	img := imageOf("amd64", "one", "two", "one")
	dir := layoutOf(t, imageOf("arm64", "other"), img, img)
	wrapped := map[string]string{}
	for name, content := range filesIn(dir) {
		wrapped["./image/"+name] = content
	}
	blob := func(digest v1.Hash) string { return `"blobs/sha256/` + digest.Hex + `"` }
	layers := must(img.Manifest()).Layers
	newStyle := filesIn(dir)
	newStyle["manifest.json"] = `[{"Config": ` + blob(must(img.ConfigName())) + `, "Layers": [` +
		blob(layers[0].Digest) + "," + blob(layers[1].Digest) + "," + blob(layers[2].Digest) + `]}]`
	oldStyle := map[string]string{
		"manifest.json": `[{"Config": "c.json", "Layers": ["a/layer.tar", "b/layer.tar", "c/layer.tar"]}]`,
		"c.json":        string(must(img.RawConfigFile())),
		"a/layer.tar":   string(layerTar("one")),
		"b/layer.tar":   string(layerTar("two")),
		"c/layer.tar":   "-> ../a/layer.tar",
	}
	for kind, file := range map[string]string{
		"layout folder":          dir,
		"layout tar":             tempFile(t, tarOf(filesIn(dir))),
		"layout with its folder": tempFile(t, tarOf(wrapped)),
		"docker, two platforms":  tempFile(t, dockerSave(img, imageOf("arm64", "other"))),
		"docker, new style":      tempFile(t, compressed(tarOf(newStyle), "zstd")),
		"docker, old style":      tempFile(t, compressed(tarOf(oldStyle), "gzip")),
	} {
		t.Run(kind, func(t *testing.T) {
			s := Open(t.TempDir())
			got, err := s.Import(t.Context(), file, "amd64")
			check(t, err)
			wantLayers(t, s, got, "one", "two", "one")
			if files := filesIn(s.dir); got.User != "app" || len(files) != 4 {
				t.Errorf("got %+v in %d files", got, len(files))
			}
		})
	}
}

func TestImportNestedIndex(t *testing.T) {
	dir := must(ocilayout.Write(t.TempDir(), empty.Index))
	check(t, dir.AppendIndex(indexOf("amd64", "arm64")))
	s := Open(t.TempDir())
	img, err := s.Import(t.Context(), string(dir), "arm64")
	check(t, err)
	wantLayers(t, s, img, "arm64")
}

func TestBadImportLeavesNothing(t *testing.T) {
	const unknown, foreign = "not a root file system tar", "it is for linux/arm64, and this machine needs linux/amd64"
	one, two, arm := imageOf("amd64", "one"), imageOf("amd64", "two"), imageOf("arm64", "one")
	damaged := filesIn(layoutOf(t, one))
	damaged["blobs/sha256/"+must(one.Manifest()).Layers[0].Digest.Hex] = "rot"
	long := layerTar(string(make([]byte, 5000)))
	gzipped := compressed(long, "gzip")
	for _, c := range []struct{ file, want string }{
		{filepath.Join(t.TempDir(), "absent"), "no such file"},
		{t.TempDir(), "tar -C FOLDER"},
		{tempFile(t, nil), unknown},
		{tempFile(t, tarOf(nil)), unknown},
		{tempFile(t, compressed([]byte("<html>"), "gzip")), unknown},
		{tempFile(t, long[:2000]), "cut short"},
		{tempFile(t, gzipped[:len(gzipped)-4]), "cut short"},
		{tempFile(t, tarOf(damaged)), "the image is damaged"},
		{tempFile(t, tarOf(map[string]string{"manifest.json": `[{"Config": "c.json"}]`})), "lacks c.json"},
		{tempFile(t, tarOf(map[string]string{"fs/bin/sh": program(elf.EM_X86_64)})), "inside the folder fs"},
		{tempFile(t, tarOf(map[string]string{"./bin/sh": "-> /bin/ash", "./bin/ash": program(elf.EM_AARCH64)})), foreign},
		{tempFile(t, dockerSave(arm)), foreign},
		{layoutOf(t, arm), foreign},
		{tempFile(t, dockerSave(one, two)), "holds 2 images"},
		{layoutOf(t, one, two), "holds 2 images"},
		{layoutOf(t), "not a container image"},
	} {
		s := Open(t.TempDir())
		_, err := s.Import(t.Context(), c.file, "amd64")
		wantError(t, err, c.want)
		wantEmpty(t, s)
	}
}
