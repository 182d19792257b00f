package kernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// bootImage returns the file to boot, given a package's vmlinuz. With pvh, an
// amd64 kernel is decompressed here where possible, which saves an emulated
// guest a second at every boot.
func bootImage(vmlinuz []byte, arch string, pvh bool) ([]byte, error) {
	switch {
	case arch == "arm64":
		return rawImage(vmlinuz)
	case arch != "amd64" || !hasMagic(vmlinuz, 0x202, "HdrS"):
		return nil, fmt.Errorf("its kernel is not for %s", arch)
	case pvh:
		if vmlinux, err := decompressBytes(bzImagePayload(vmlinuz)); err == nil && hasPVHEntry(vmlinux) {
			return vmlinux, nil
		}
	}
	return vmlinuz, nil
}

// rawImage unwraps an arm64 kernel. Virtualization.framework hangs on anything
// but a raw Image.
func rawImage(image []byte) ([]byte, error) {
	isRaw := func() bool { return hasMagic(image, 0x38, "ARMd") }
	if isRaw() {
		return image, nil
	}
	if hasMagic(image, 4, "zimg") { // an EFI program around the compressed Image
		image = section(image, uint32At(image, 8), uint32At(image, 12))
	}
	image, err := decompressBytes(image)
	if err != nil {
		return nil, fmt.Errorf("decompress its kernel: %w", err)
	}
	if !isRaw() {
		return nil, errors.New("its kernel is not for arm64, or is compressed with something other than gzip, xz or zstd")
	}
	return image, nil
}

// bzImagePayload returns the compressed vmlinux. The offsets are those of
// Linux's Documentation/arch/x86/boot.rst.
func bzImagePayload(bzImage []byte) []byte {
	setupSize := (int64(bzImage[0x1f1]) + 1) * 512
	payload := section(bzImage, setupSize+uint32At(bzImage, 0x248), uint32At(bzImage, 0x24c))
	if hasMagic(payload, 0, gzipMagic) {
		return payload
	}
	// The build appends the plain size to formats that do not end with it.
	return payload[:max(0, len(payload)-4)]
}

// hasPVHEntry reports whether vmlinux has the note that QEMU needs to boot it.
func hasPVHEntry(vmlinux []byte) bool {
	const physEntry = 18 // XEN_ELFNOTE_PHYS32_ENTRY
	file, err := elf.NewFile(bytes.NewReader(vmlinux))
	if err != nil {
		return false
	}
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_NOTE {
			continue
		}
		notes, _ := io.ReadAll(segment.Open()) // a short segment has fewer notes
		for len(notes) > 0 {
			if uint32At(notes, 8) == physEntry && hasMagic(notes, 12, "Xen\x00") {
				return true
			}
			size := 12 + align4(uint32At(notes, 0)) + align4(uint32At(notes, 4))
			notes = notes[min(size, int64(len(notes))):]
		}
	}
	return false
}

// section returns size bytes of data from offset, or nil if data ends first.
func section(data []byte, offset, size int64) []byte {
	if offset+size > int64(len(data)) {
		return nil
	}
	return data[offset : offset+size]
}

// uint32At returns the little-endian number at offset, or 0 if data ends first.
func uint32At(data []byte, offset int64) int64 {
	if field := section(data, offset, 4); field != nil {
		return int64(binary.LittleEndian.Uint32(field))
	}
	return 0
}

func align4(n int64) int64 { return (n + 3) &^ 3 }
