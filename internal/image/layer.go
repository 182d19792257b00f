package image

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// OpenLayer streams the layer's uncompressed tar. If that does not match the
// diff ID, the last Read fails in place of io.EOF. So trust nothing under the
// image's ChainID before io.EOF, which comes after the tar's own end marker.
func (s *Store) OpenLayer(l Layer) (io.ReadCloser, error) { return openLayer(l, s.blob) }

func openLayer(l Layer, locate func(v1.Hash) string) (io.ReadCloser, error) {
	f, err := openBlob(l, locate)
	if err != nil {
		return nil, err
	}
	tar, err := Decompress(f)
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("open layer %s: %w", l.Digest, err)
	}
	return &layerReader{verify(tar, "the content of layer "+l.Digest, l.DiffID), tar, f}, nil
}

func openBlob(l Layer, locate func(v1.Hash) string) (*os.File, error) {
	digest, err := v1.NewHash(l.Digest)
	if err != nil {
		return nil, fmt.Errorf("open layer: %w", err)
	}
	f, err := os.Open(locate(digest))
	if err != nil {
		return nil, fmt.Errorf("open layer: %w; pull or import the image again", err)
	}
	return f, nil
}

type layerReader struct {
	io.Reader
	decompressor, file io.Closer
}

func (r *layerReader) Close() error { return errors.Join(r.decompressor.Close(), r.file.Close()) }

// verify returns a reader that ends with an error unless r has that digest.
func verify(r io.Reader, what, digest string) io.Reader {
	return &verifier{r: bufio.NewReaderSize(r, bufferSize), hash: sha256.New(), what: what, want: digest}
}

type verifier struct {
	r          io.Reader
	hash       hash.Hash
	what, want string
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) {
		if got := asDigest(v.hash.Sum(nil)).String(); got != v.want {
			err = wrongDigest(v.what, got, v.want)
		}
	}
	return n, err
}

func wrongDigest(what, got, want string) error {
	return fmt.Errorf("the image is damaged: %s has digest %s, not %s", what, got, want)
}
