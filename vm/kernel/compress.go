package kernel

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	gzipMagic = "\x1f\x8b"
	xzMagic   = "\xfd7zXZ\x00"
	zstdMagic = "\x28\xb5\x2f\xfd"
)

// decompress undoes gzip, xz or zstd, and passes anything else through.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10) // xz reads a byte at a time
	start, _ := buffered.Peek(len(xzMagic))    // a short stream matches nothing
	switch {
	case hasMagic(start, 0, gzipMagic):
		return gzip.NewReader(buffered)
	case hasMagic(start, 0, xzMagic):
		plain, err := xz.NewReader(buffered)
		return io.NopCloser(plain), err
	case hasMagic(start, 0, zstdMagic):
		plain, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

// decompressBytes is decompress for data in memory.
func decompressBytes(data []byte) ([]byte, error) {
	plain, err := decompress(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	return io.ReadAll(plain)
}

// hasMagic reports whether data holds magic at offset.
func hasMagic(data []byte, offset int, magic string) bool {
	return offset <= len(data) && bytes.HasPrefix(data[offset:], []byte(magic))
}
