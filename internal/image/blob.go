package image

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// writeBlob copies r to f, durably. Hashing and the disk's work overlap the reading.
func writeBlob(f *os.File, r io.Reader) (digest v1.Hash, size int64, err error) {
	const chunkSize, chunks, flushEvery = 1 << 20, 4, 8 << 20
	hash := sha256.New()
	full, free := make(chan []byte, chunks), make(chan []byte, chunks)
	for range chunks {
		free <- nil
	}
	go func() {
		defer close(free)
		for chunk := range full {
			hash.Write(chunk)
			free <- chunk
		}
	}()
	for flushed := size; err == nil; {
		chunk := <-free
		if chunk == nil {
			chunk = make([]byte, chunkSize)
		}
		filled := 0
		for filled < chunkSize && err == nil {
			var n int
			n, err = r.Read(chunk[filled:chunkSize])
			filled += n
		}
		full <- chunk[:filled]
		if _, failure := f.Write(chunk[:filled]); failure != nil {
			err = failure
		}
		if size += int64(filled); size-flushed >= flushEvery {
			startFlush(f, flushed, size-flushed)
			flushed = size
		}
	}
	close(full)
	for range free { // until the hash is complete
	}
	if errors.Is(err, io.EOF) {
		err = f.Sync()
	}
	return asDigest(hash.Sum(nil)), size, err
}
