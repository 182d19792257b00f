package kernel

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"sandbox-mcp/internal/hostfs"
	"sandbox-mcp/internal/testkit"
	"sandbox-mcp/vm/kernel/internal/apt"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

// wantEmptyCache checks that nothing but locks is in the cache.
func wantEmptyCache(t *testing.T, src Source) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(src.CacheDir, "kernel"))
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".lock" {
			t.Errorf("%s was left in the cache", entry.Name())
		}
	}
}

// realPackage returns Debian's package, which apt fetches once per machine.
func realPackage(t *testing.T, arch string) []byte {
	t.Helper()
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "sandbox-mcp-test", "kernel-package-"+arch)
	err = hostfs.BuildOnce(t.Context(), dir, func(scratch string) error {
		path, err := apt.Download(t.Context(), arch, t.TempDir())
		if err != nil {
			return err
		}
		return hostfs.WriteFile(filepath.Join(scratch, "kernel.deb"), readFile(t, path))
	})
	if errors.Is(err, apt.ErrUnavailable) {
		testkit.Check(t, fmt.Errorf("%w a Debian mirror: %w", testkit.ErrMissing, err))
	}
	must(t, err)
	return readFile(t, filepath.Join(dir, "kernel.deb"))
}

// compress packs data in the format that the file extension names.
func compress(t testing.TB, extension string, data []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	var w io.WriteCloser
	var err error
	switch extension {
	case ".gz":
		w = gzip.NewWriter(&out)
	case ".xz":
		w, err = xz.NewWriter(&out)
	case ".zst":
		w, err = zstd.NewWriter(&out)
	default:
		return data
	}
	must(t, err)
	_, err = w.Write(data)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

// makeDeb returns a package that installs files.
func makeDeb(t testing.TB, extension string, files map[string][]byte) []byte {
	t.Helper()
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for name, content := range files {
		must(t, w.WriteHeader(&tar.Header{Name: "./" + name, Size: int64(len(content))}))
		_, err := w.Write(content)
		must(t, err)
	}
	must(t, w.Close())
	deb := []byte("!<arch>\n")
	member := func(name string, content []byte) {
		deb = fmt.Appendf(deb, "%-48s%-10d`\n%s%s", name, len(content), content, "\n"[:len(content)%2])
	}
	member("debian-binary", []byte("2.0\n"))
	member("control.tar", []byte("odd"))
	member("data.tar"+extension, compress(t, extension, data.Bytes()))
	return deb
}

// smallKernel returns the files of an arm64 package in which, as in Debian 12,
// virtio and ext4 are modules.
func smallKernel(t testing.TB) map[string][]byte {
	const dir = "lib/modules/1.0-test/"
	return map[string][]byte{
		"boot/vmlinuz-1.0-test":              fakeRawImage(),
		dir + "modules.builtin":              []byte("kernel/drivers/char/virtio_console.ko\n"),
		dir + "kernel/virtio.ko":             fakeModule(t, ""),
		dir + "kernel/virtio_ring.ko.gz":     compress(t, ".gz", fakeModule(t, "virtio")),
		dir + "kernel/virtio_blk.ko.xz":      compress(t, ".xz", fakeModule(t, "virtio_ring,virtio")),
		dir + "kernel/virtio-rng.ko.zst":     compress(t, ".zst", fakeModule(t, "virtio-ring")),
		dir + "kernel/ext4.ko":               fakeModule(t, ""),
		dir + "kernel/crc32c_generic.ko":     fakeModule(t, ""),
		dir + "kernel/overlay.ko":            fakeModule(t, "lost"),
		dir + "kernel/nothing_needs_this.ko": fakeModule(t, ""),
	}
}

func fakeRawImage() []byte { return append(make([]byte, 0x38), "ARMd and the rest"...) }

// fakeELF returns an ELF file whose content is both a segment of notes and the
// section .modinfo.
func fakeELF(t testing.TB, content []byte) []byte {
	const names, namesAt = "\x00.modinfo\x00", 64 + 56 + 3*64
	contentAt, size := uint64(namesAt+len(names)), uint64(len(content))
	var out bytes.Buffer
	for _, part := range []any{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1,
			Phoff: 64, Phentsize: 56, Phnum: 1, Shoff: 64 + 56, Shentsize: 64, Shnum: 3, Shstrndx: 1,
		},
		elf.Prog64{Type: uint32(elf.PT_NOTE), Off: contentAt, Filesz: size},
		[]elf.Section64{
			{},
			{Type: uint32(elf.SHT_STRTAB), Off: namesAt, Size: uint64(len(names))},
			{Name: 1, Type: uint32(elf.SHT_PROGBITS), Off: contentAt, Size: size},
		},
		[]byte(names), content,
	} {
		must(t, binary.Write(&out, binary.LittleEndian, part))
	}
	return out.Bytes()
}

func fakeModule(t testing.TB, depends string) []byte {
	return fakeELF(t, []byte("license=GPL\x00depends="+depends+"\x00"))
}

// localSource stores deb and returns a source that names it, with an empty cache.
func localSource(t testing.TB, deb []byte) Source {
	t.Helper()
	src := Source{CacheDir: t.TempDir(), Arch: "arm64", Package: filepath.Join(t.TempDir(), "kernel.deb")}
	must(t, os.WriteFile(src.Package, deb, 0o600))
	return src
}

// readCPIO returns the entries of the newc archive at path, less its trailer.
func readCPIO(t *testing.T, path string) []cpioEntry {
	t.Helper()
	var entries []cpioEntry
	for data := readFile(t, path); ; {
		if !hasMagic(data, 0, "070701") {
			t.Fatalf("no header after %d entries", len(entries))
		}
		field := func(i int) int {
			n, err := strconv.ParseInt(string(data[6+8*i:][:8]), 16, 32)
			must(t, err)
			return int(n)
		}
		start := align4(int64(110 + field(11)))
		e := cpioEntry{name: string(data[110:][:field(11)-1]), mode: field(1), major: field(9), minor: field(10), data: data[start:][:field(6)]}
		if e.name == "TRAILER!!!" {
			return entries
		}
		entries = append(entries, e)
		data = data[start+align4(int64(len(e.data))):]
	}
}

// loadedModules returns the files that an initramfs for modules has in /modules.
func loadedModules(t *testing.T, k *Kernel, modules ...string) []string {
	t.Helper()
	path, err := k.Initramfs(t.Context(), program("agent"), "agent", modules)
	must(t, err)
	var names []string
	for _, e := range readCPIO(t, path) {
		if name, ok := strings.CutPrefix(e.name, "modules/"); ok {
			names = append(names, name)
			if !hasMagic(e.data, 0, elf.ELFMAG) {
				t.Errorf("%s is not a plain module", name)
			}
		}
	}
	return names
}

func program(text string) func() ([]byte, error) {
	return func() ([]byte, error) { return []byte(text), nil }
}
