package image

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	bufferSize = 64 << 10
	tarBlock   = 512

	gzipMagic  = "\x1f\x8b"
	zstdMagic  = "\x28\xb5\x2f\xfd"
	xzMagic    = "\xfd7zXZ\x00"
	bzip2Magic = "BZh"
)

// Decompress goes by r's first bytes, since media types and file names are
// often wrong. Closing the result does not close r.
func Decompress(r io.Reader) (io.ReadCloser, error) {
	buffered, head, err := peek(r)
	switch {
	case err != nil:
		return nil, err
	case hasMagic(head, gzipMagic):
		return gzip.NewReader(buffered)
	case hasMagic(head, zstdMagic):
		decoder, err := zstd.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case hasMagic(head, xzMagic):
		decoder, err := xz.NewReader(buffered)
		return io.NopCloser(decoder), err
	case hasMagic(head, bzip2Magic) && !isTar(head): // a tar starts with a file's name, which may be anything
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	}
	return io.NopCloser(buffered), nil
}

// peek returns all of r and, until that is read from, its first block.
func peek(r io.Reader) (all io.Reader, head []byte, err error) {
	buffered := bufio.NewReaderSize(r, bufferSize)
	if head, err = buffered.Peek(tarBlock); errors.Is(err, io.EOF) {
		err = nil
	}
	return buffered, head, err
}

func hasMagic(head []byte, magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }

func isTar(head []byte) bool { return len(head) == tarBlock && hasMagic(head[257:], "ustar") }

func layerType(head []byte) types.MediaType {
	switch {
	case hasMagic(head, gzipMagic):
		return types.OCILayer
	case hasMagic(head, zstdMagic):
		return types.OCILayerZStd
	}
	return types.OCIUncompressedLayer
}
