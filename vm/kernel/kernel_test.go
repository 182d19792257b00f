package kernel

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"sandbox-mcp/internal/progress"
)

func TestLocalPackage(t *testing.T) {
	for _, extension := range []string{"", ".gz", ".xz", ".zst"} {
		k, err := Get(t.Context(), localSource(t, makeDeb(t, extension, smallKernel(t))))
		must(t, err)
		if k.Release != "1.0-test" || k.Arch != "arm64" || !bytes.Equal(readFile(t, k.Image), fakeRawImage()) {
			t.Errorf("data.tar%s: got %+v", extension, k)
		}
		if files, _ := os.ReadDir(k.dir); len(files) != 9 {
			t.Errorf("kept %v, want the image, the manifest and seven modules", files)
		}
	}
}

func TestChangedPackageIsUnpackedAgain(t *testing.T) {
	src := localSource(t, makeDeb(t, "", smallKernel(t)))
	_, err := Get(t.Context(), src)
	must(t, err)
	must(t, os.WriteFile(src.Package, makeDeb(t, "", map[string][]byte{"boot/vmlinuz-2.0": fakeRawImage()}), 0o600))
	if k, err := Get(t.Context(), src); err != nil || k.Release != "2.0" {
		t.Errorf("got %+v, %v; want release 2.0", k, err)
	}
}

func TestBadLocalPackage(t *testing.T) {
	good := makeDeb(t, ".gz", smallKernel(t))
	badChecksum := bytes.Clone(good)
	badChecksum[len(good)-7] ^= 1
	for want, deb := range map[string][]byte{
		"not a Debian package": []byte("<html>Sign in to continue</html>"),
		"look for data.tar":    good[:80],
		"unexpected EOF":       good[:len(good)-100],
		"invalid checksum":     badChecksum,
		"no /boot/vmlinuz":     makeDeb(t, "", map[string][]byte{"usr/share/doc/copyright": nil}),
		"not for arm64":        makeDeb(t, "", map[string][]byte{"boot/vmlinuz-1": fakeBzImage(nil)}),
		"module overlay":       makeDeb(t, "", map[string][]byte{"boot/vmlinuz-1": fakeRawImage(), "lib/modules/1/overlay.ko": nil}),
	} {
		src := localSource(t, deb)
		_, err := Get(t.Context(), src)
		wantError(t, err, want, src.Package, "`kernel` setting")
		wantEmptyCache(t, src)
	}
}

func TestBadSource(t *testing.T) {
	_, err := Get(t.Context(), Source{CacheDir: t.TempDir(), Arch: "amd64", Package: "missing.deb"})
	wantError(t, err, "no such file", "`kernel` setting")
	_, err = Get(t.Context(), Source{CacheDir: t.TempDir(), Arch: "riscv64"})
	wantError(t, err, "riscv64", "amd64 or arm64")
}

func TestDamagedCacheNamesItsFolder(t *testing.T) {
	src := localSource(t, makeDeb(t, "", smallKernel(t)))
	k, err := Get(t.Context(), src)
	must(t, err)
	must(t, os.Remove(filepath.Join(k.dir, manifestFile)))
	_, err = Get(t.Context(), src)
	wantError(t, err, "delete "+k.dir)
}

func TestCancelWhileUnpacking(t *testing.T) {
	files := smallKernel(t)
	files["padding"] = make([]byte, 1<<20)
	src := localSource(t, makeDeb(t, "", files))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := Get(progress.With(ctx, func(progress.Update) { cancel() }), src); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	wantEmptyCache(t, src)
}

func BenchmarkCachedGet(b *testing.B) {
	src := localSource(b, makeDeb(b, "", smallKernel(b)))
	for b.Loop() {
		_, err := Get(b.Context(), src)
		must(b, err)
	}
}
