package kernel

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

func le32(numbers ...int) []byte {
	var data []byte
	for _, n := range numbers {
		data = binary.LittleEndian.AppendUint32(data, uint32(n))
	}
	return data
}

func fakeBzImage(payload []byte) []byte {
	image := make([]byte, 1024+16)
	image[0x1f1] = 1
	copy(image[0x202:], "HdrS")
	copy(image[0x248:], le32(16, len(payload)))
	return slices.Concat(image, payload, []byte("decompressor"))
}

func fakeZboot(payload []byte) []byte {
	return slices.Concat([]byte("MZ\x00\x00zimg"), le32(16, len(payload)), payload, []byte("decompressor"))
}

func TestBootImage(t *testing.T) {
	raw := fakeRawImage()
	otherNote := slices.Concat(le32(6, 1, 18), []byte("Linux\x00\x00\x00"), le32(0))
	vmlinux := fakeELF(t, slices.Concat(otherNote, le32(4, 4, 18), []byte("Xen\x00"), le32(0)))
	zstdBzImage := fakeBzImage(append(compress(t, ".zst", vmlinux), le32(len(vmlinux))...))
	noNote := fakeBzImage(compress(t, ".gz", fakeELF(t, otherNote)))
	lz4 := fakeBzImage([]byte("\x02\x21\x4c\x18 and so on"))
	for name, c := range map[string]struct {
		arch          string
		pvh           bool
		vmlinuz, want []byte // want is nil for a refusal
	}{
		"raw":             {"arm64", true, raw, raw},
		"gzip":            {"arm64", true, compress(t, ".gz", raw), raw},
		"zboot with gzip": {"arm64", true, fakeZboot(compress(t, ".gz", raw)), raw},
		"zboot with zstd": {"arm64", true, fakeZboot(compress(t, ".zst", raw)), raw},
		"zboot with lz4":  {"arm64", true, fakeZboot([]byte("\x02\x21\x4c\x18")), nil},
		"short zboot":     {"arm64", true, fakeZboot(raw)[:20], nil},
		"amd64 for arm64": {"arm64", true, zstdBzImage, nil},
		"arm64 for amd64": {"amd64", true, raw, nil},
		"PVH with zstd":   {"amd64", true, zstdBzImage, vmlinux},
		"PVH with gzip":   {"amd64", true, fakeBzImage(compress(t, ".gz", vmlinux)), vmlinux},
		"PVH not wanted":  {"amd64", false, zstdBzImage, zstdBzImage},
		"no PVH note":     {"amd64", true, noNote, noNote},
		"lz4":             {"amd64", true, lz4, lz4},
		"short bzImage":   {"amd64", true, lz4[:0x210], lz4[:0x210]},
	} {
		got, err := bootImage(c.vmlinuz, c.arch, c.pvh)
		if !bytes.Equal(got, c.want) || (err != nil) != (c.want == nil) {
			t.Errorf("%s: got %d bytes and %v, want %d bytes", name, len(got), err, len(c.want))
		}
	}
}
